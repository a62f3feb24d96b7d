"""A GitHub in this process, with real git repositories, held to GitHub's OpenAPI where that is installed.

To add a route, write a function under `@route(...)` in one of the modules imported here.
"""

from support.fake_github import activity, issues, objects, pulls, repositories, settings
from support.fake_github.server import FakeGitHub

__all__ = ["FakeGitHub", "activity", "issues", "objects", "pulls", "repositories", "settings"]
