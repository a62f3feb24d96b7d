"""Describes the files that a compiler keeps between runs, and which runs may safely reuse them."""

from typing import Literal

from lockstep_runtime.formats import Frozen


class BuildCache(Frozen, frozen=True, kw_only=True):
    """Compiled files that a proof run leaves for later runs.

    Never list test results or anything that decides the order of tests, or a folder where tests write.
    """

    # The repository, or the scratch folder, which holds `home` and `tmp`.
    place: Literal["repository", "scratch"]
    globs: tuple[str, ...]  # in the syntax of .gitignore; each starts with `/` or `**/`
    # A run always reuses what earlier runs of the same tree compiled. This says who gets the base's files:
    #   nobody     The tool can miss a difference between two trees.
    #   proof      The proof's runs of other trees, each of which gets a copy.
    #   workspace  Those runs, the model's commands, and the next commit of a backtest.
    #   replays    Nobody, if a model takes part. When a backtest replays past commits, every run gets what
    #              all earlier runs wrote, so the tool has to find its entries by the content of its input.
    shared_with: Literal["nobody", "proof", "workspace", "replays"] = "nobody"
    # The suffixes of the files whose changes the tool is sure to notice, or none if it notices every change.
    # A tree that changes any other file has the project's own sources compiled again.
    sources: tuple[str, ...] = ()
    settings: tuple[tuple[str, str], ...] = ()  # the path and text of each file that the cache starts with
