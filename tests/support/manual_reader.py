"""Follows a page of the manual as a reader would: saves each file that it shows, and runs each command.

| code block | what the reader does |
|---|---|
| `sh` | Runs each line, which must succeed |
| `console` | Runs each line that starts with `$ `, and compares its output with the lines below it |
| any other kind | Saves it in the file that its first line names, as in `# lockstep.yml` |

A spec is compiled as soon as it is saved. A block that fits none of these rows fails the test.
"""

import doctest
import os
import re
import subprocess
import sys
import tempfile
import textwrap
from dataclasses import dataclass
from pathlib import Path

from support import parts
from support.repos import lockstep, write_files

ROOT = Path(__file__).parents[2]
_FENCE = re.compile(r"^( *)(```+|~~~+)(\w*)[^\n]*\n(.*?)^\1\2$", re.DOTALL | re.MULTILINE)
_PROMPT = re.compile(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
# Each command gets a new shell, which saves its folder and its variables for the next command.
_SHELL = """trap 'env -0 > "$0"' EXIT\nset -o pipefail\n"""


@dataclass(frozen=True)
class Block:
    kind: str
    text: str


def blocks_in(markdown):
    return [Block(kind, textwrap.dedent(text)) for _, _, kind, text in _FENCE.findall(markdown)]


def prose_in(markdown):
    return _FENCE.sub("", markdown)


class Reader:
    """A person with a shell in `folder`.

    `replace` maps the page's placeholders, such as a token or a host, to the values that the test has.
    `before` maps a part of a command to a function, which does what the page's prose asks for before it.
    `forge` is called again and again while a command runs, and plays the part of the forge's runners.
    """

    def __init__(self, folder, env=None, replace=None, before=None, forge=None):
        self.folder, self.replace, self.before = Path(folder), replace or {}, dict(before or {})
        self.forge = forge
        path = os.pathsep.join([str(Path(sys.executable).parent), parts.search_path()])
        self.env = os.environ | {"PATH": path} | (env or {})
        self.outputs = {}  # by the command, as the page gives it
        self.failures = []  # the `console` commands that exited with an error, each with its exit code

    def follow(self, page, skip=()):
        """Follow the page from top to bottom, apart from the blocks that contain a text in `skip`."""
        blocks = blocks_in((ROOT / page).read_text(encoding="utf-8"))
        blocks = [block for block in blocks if not any(text in block.text for text in skip)]
        assert blocks, f"{page} has no example"
        for block, following in zip(blocks, [*blocks[1:], Block("", "")], strict=True):
            if block.kind == "sh":
                self._run_script(block.text)
            elif block.kind == "console":
                self._run_session(block.text)
            else:
                self._save(block.text, is_mistake="error[" in following.text)
        assert not self.before, f"{page} no longer has these commands"
        return self

    def output_of(self, words):
        (output,) = (text for command, text in self.outputs.items() if words in command)
        return output

    def run(self, command):
        """Run a command in the reader's shell, and return its exit code and output."""
        for words in [words for words in self.before if words in command]:
            self.before.pop(words)()
        with tempfile.TemporaryDirectory() as scratch:
            variables, log = Path(scratch, "variables"), Path(scratch, "log")
            with log.open("wb") as output:
                shell = subprocess.Popen(
                    ["bash", "-c", _SHELL + self._filled_in(command), variables],
                    cwd=self.folder,
                    env=self.env,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                )
                self._wait_for(shell)
            self.env = dict(pair.split("=", 1) for pair in variables.read_text().split("\0") if pair)
            self.outputs[command] = re.sub(r" +\n", "\n", log.read_text(encoding="utf-8"))
        self.folder = Path(self.env["PWD"])
        return shell.returncode, self.outputs[command]

    def _wait_for(self, shell):
        try:
            while shell.poll() is None:
                try:
                    shell.wait(0.5)
                except subprocess.TimeoutExpired:
                    if self.forge:
                        self.forge()
        finally:
            shell.kill()

    def _run_script(self, text):
        for command in filter(None, text.splitlines()):
            exit_code, output = self.run(command)
            assert exit_code == 0, f"$ {command}\n{output}"

    def _run_session(self, text):
        assert text.startswith("$ "), f"This output follows no command:\n{text}"
        for command, expected in _PROMPT.findall(text):
            exit_code, output = self.run(command)
            is_as_shown = doctest.OutputChecker().check_output(expected, output, doctest.ELLIPSIS)
            assert is_as_shown, f"$ {command}\n{output}"
            if exit_code:
                self.failures.append((" ".join(command.split()[:2]), exit_code))

    def _save(self, text, is_mistake):
        named = re.match(r"# (\S+\.\w+)\n", text)
        assert named, f"Nothing runs this block, because its first line names no file:\n{text}"
        write_files(self.folder, {named[1]: self._filled_in(text)})
        if named[1] == "lockstep.yml":
            # `ls` compiles the spec and writes nothing, so the page's own `compile` still has work to do.
            result = lockstep(self.folder, "ls")
            assert (result.exit_code != 0) == is_mistake, f"{text}\n{result.output}"
            assert "warning[" not in result.output, result.output

    def _filled_in(self, text):
        for placeholder, value in self.replace.items():
            text = text.replace(placeholder, str(value))
        return text
