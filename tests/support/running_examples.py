"""Reads the examples on a page of a manual, and runs its command lines in this process."""

import io
import re
import shlex
import sys

from places import ROOT

PAGES = {path.stem: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]}


def blocks(page):
    """The kind and the text of each code block that can be run."""
    return re.findall(r"```(sh|python|toml)\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def lines(block):
    """The words of each line of a shell block, without comments."""
    return [shlex.split(line, comments=True) for line in block.replace("\\\n", "").splitlines()]


def run_line(words, smaller, command, monkeypatch):
    """Runs gatescope commands that pipes may join. `smaller` has further flags for each command.

    A line of `make` is only checked for its target.
    """
    if words[0] == "make":
        assert f"\n{words[1]}:" in (ROOT / "Makefile").read_text()
        return
    piped = ""
    for part in shlex.join(words).split(" '|' "):
        program, name, *arguments = shlex.split(part)
        assert program == "gatescope"
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(piped.encode())))
        done = command(name, *arguments, *smaller.get(name, []))
        assert done.code == 0 and done.out, f"{part}\n{done.err}"
        piped = done.out


def replaced(text, changes):
    """The text with each change made. A change that finds nothing is a mistake."""
    for old, new in changes.items():
        assert old in text, old
        text = text.replace(old, new)
    return text
