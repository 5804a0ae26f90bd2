"""Sequences with attention shaded on them. One drawing serves a terminal and a notebook."""

import io
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from rich.console import Console
from rich.text import Text

from gatescope.analysis.answers import right_answers
from gatescope.models import Subject
from gatescope.patching import Job, Readout, run_jobs

# The figures' purples, repeated here since importing matplotlib would slow `predict` down.
_RAMP = np.array([[255, 255, 255], [169, 155, 214], [63, 29, 138]])
_MOST_NAMED = 4
_IN_TERMINAL, _IN_NOTEBOOK = 20, 3  # targets


class _Strip(NamedTuple):
    """One run of one target. `shares` is empty for a model without attention."""

    title: Text
    tokens: Sequence[str]
    shares: Sequence[float]


class Shaded(NamedTuple):
    """Named runs of the same targets. Those of the first few are made again when they are drawn."""

    model: Subject
    jobs: Mapping[str, Job]

    def print_in_terminal(self) -> None:
        """Draw on standard output, unless that is a pipe or a file."""
        if (console := Console()).is_terminal:
            self._draw(console, _IN_TERMINAL)

    def html(self) -> str:
        console = Console(record=True, file=io.StringIO(), width=110, force_jupyter=False)
        self._draw(console, _IN_NOTEBOOK)
        page = "<pre style='background:none;color:inherit;white-space:pre'>{code}</pre>"
        return console.export_html(inline_styles=True, code_format=page)

    def _draw(self, console: Console, count: int) -> None:
        jobs = [job.select(slice(count)) for job in self.jobs.values()]
        readouts = run_jobs(self.model, jobs, attention=True)
        strips = [
            self._strip(name or str(row), job, readout, row)
            for row in range(len(jobs[0].base))
            for name, job, readout in zip(self.jobs, jobs, readouts, strict=True)
        ]
        console.print(*_lines(strips, self.model.task.width, console.width), sep="\n")
        console.print(Text(self._key(), "dim"))

    def _strip(self, name: str, job: Job, readout: Readout, row: int) -> _Strip:
        clean, *_ = self.jobs.values()
        unedited, tokens = (
            each.task.words(each.tokens[each.sequence[row], : each.query[row] + 1])
            for each in (clean.base, job.base)
        )
        said = f"{readout.task.words(readout.prediction)[row]}, "
        said += f"logit diff {readout.logit_diff[row]:+.2f}"
        if job.source is None:
            right = right_answers(job.base)[row]
            said += " (no right answer)" if right is None else f" (right answer: {right})"
            marked = [x if x == was else f"*{x}*" for x, was in zip(tokens, unedited, strict=True)]
        else:
            patched = {position for leg in job.legs for position in leg.positions[row]}
            marked = [f"[{x}]" if position in patched else x for position, x in enumerate(tokens)]
        patterns = readout.attention[row, np.isin(self.model.heads(), self._heads()), : len(tokens)]
        shares = patterns.mean(0).tolist() if len(patterns) else []
        return _Strip(Text.assemble((name, "bold"), f": {said}"), marked, shares)

    def _heads(self) -> list[str]:
        """The last layer's, as in the paper's Fig. 3."""
        heads = self.model.heads()
        return [each for each in heads if each.rpartition("H")[0] == heads[-1].rpartition("H")[0]]

    def _key(self) -> str:
        key = "*edited*, [patched]. " if len(self.jobs) > 1 else ""
        if shown := self._heads():
            heads = ", ".join(shown) if len(shown) <= _MOST_NAMED else f"{shown[0]} to {shown[-1]}"
            key += f"Shades and numbers give attention from the last token, averaged over {heads}."
        return key


def shade(share: float) -> tuple[str, str]:
    """The colours of a token's text, and of its ground."""
    ground = (round(np.interp(share, [0, 0.5, 1], channel)) for channel in _RAMP.T)
    return "#ffffff" if share > 0.68 else "#1f2430", "#" + bytes(ground).hex()


def _lines(strips: Sequence[_Strip], width: int, columns: int) -> Iterator[Text]:
    """Lay out whole trials, of `width` tokens. The numbers serve where colour is off."""
    sizes = [
        max([4, *(len(token) for strip in strips for token in strip.tokens[field::width])])
        for field in range(width)
    ]
    per_line = width * max(1, columns // (sum(sizes) + width + 2))
    for strip in strips:
        yield strip.title
        for first in range(0, len(strip.tokens), per_line):
            tokens, numbers = Text(), Text(style="dim")
            for position in range(first, min(first + per_line, len(strip.tokens))):
                size, gap = sizes[position % width], " " if (position + 1) % width else "   "
                share = strip.shares[position] if strip.shares else 0
                style = " on ".join(shade(share)) if strip.shares else ""
                tokens.append(strip.tokens[position].center(size), style).append(gap)
                number = "" if share < 0.045 else f"{share:.2f}".removeprefix("0")
                numbers.append(number.center(size) + gap)
            yield from (tokens, numbers) if strip.shares else (tokens,)
