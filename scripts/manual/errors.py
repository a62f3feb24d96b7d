"""The troubleshooting page, from the catalogue of error codes in specs/errors/."""

from itertools import groupby
from operator import attrgetter

from lockstep import error_catalogue
from manual import markup

INTRODUCTION = """\
<!-- Generated from specs/errors/ by `make reference`. Edit those files, not this page. -->

# Troubleshooting

Find out what a message means and what to do about it. Every error, warning, failed check and weak proof has a
code, which the terminal and the job log show in brackets:

```text
lockstep.yml:6:5: error[unknown-key]: unknown key `limts`
blocked[setup-failed]: `setup` failed with exit code 1.
```

Search this page for the code, or ask in the terminal:

```sh
lockstep explain setup-failed     # the cause and the fix
lockstep history --explain fix    # how the latest run of `fix` ended, with its code
lockstep doctor                   # if no run starts at all
```

Messages may be reworded between releases, but a code keeps its meaning. A script should read the `code` field
of `--json` output and not the message. Records from releases that had no codes have an empty `code`.
"""


def render() -> str:
    blocks = [INTRODUCTION]
    for area, explanations in groupby(error_catalogue.load(), attrgetter("area")):
        blocks.append(f"## {area}")
        # A heading for each code lets a link or a search result lead straight to it.
        for each in explanations:
            blocks += [f"### `{each.code}`", markup.paragraph(each.cause)]
            blocks.append(f"**What to do:** {markup.paragraph(each.fix)}")
    return markup.page(blocks)
