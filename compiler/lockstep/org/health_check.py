"""Run the forge checks of `lockstep doctor` on one of an organisation's repositories."""

import os

from lockstep import build
from lockstep.doctor import local
from lockstep.doctor.checks import named, on_the_forge
from lockstep.doctor.findings import LocalRepo
from lockstep.doctor.remote import RemoteRepo, RepoSettings, connect_to_forge
from lockstep.files import SPEC, RepositoryOnlyFiles
from lockstep.org.members import Checkout, Member, Row
from lockstep.spec.remote import offline
from lockstep.versions import refuse_downgrade
from lockstep_runtime.forge.connect import connect_with_api
from lockstep_runtime.forge.payloads import parse


def examine(member: Member, fix: bool) -> Row:
    """Run the checks on one repository, and return a row whose state is the worst finding's."""
    with member.opened() as (files, proposal):
        if files.read(SPEC) is None:
            return Row(member.name, "absent", f"it has no {SPEC}")
        refuse_downgrade(files)
        resolution = build.resolve(RepositoryOnlyFiles(files), fetch=offline, name=member.known_as(files))
        if isinstance(member, Checkout):
            checkout = LocalRepo(member.git(), files, resolution, build.files_of(resolution), os.environ)
            connect = connect_to_forge
        else:
            assert proposal
            checkout = LocalRepo(proposal.clone.git, files, resolution, build.files_of(resolution), {})
            forge = connect_with_api(member.site.api, member.name, member.site.web_url)
            remote = member.site.remote(member.name)

            def connect(checkout: LocalRepo) -> RemoteRepo:
                """Fetch the repository's settings, and return the `RemoteRepo` that the checks read."""
                return RemoteRepo(checkout, forge, remote, parse(forge.api.get(forge.path), RepoSettings))

        local_checks = {"drift": local.drift(checkout), "hidden-workflows": local.hidden_workflows(checkout)}
        findings = (
            *named(local_checks | {"bot-token": local.bot_token(checkout)}),
            *on_the_forge(checkout, fix, connect, without="default-branch"),
        )
    state = next((s for s in ("problem", "warning", "unknown") if any(f.status == s for f in findings)), "ok")
    messages = dict.fromkeys(
        each.message if state != "unknown" else each.check for each in findings if each.status == state
    )
    return Row(member.name, state, "" if state == "ok" else "; ".join(messages), findings=findings)
