"""Our own words, and those of the trade, for the section in which each first appears."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from gatescope.reports.blocks import Cell, Comparison, Plot, Section, Table, Text

# The opening explains seed, gate, attention, key, query and value. Rarer words are explained where
# they are used.
_MEANINGS = {
    "perfect seed": "a trained model that makes no error on test",
    "dev, test": "fresh sequences: dev for choosing, and test for scoring",
    "epoch": "one pass through the training sequences",
    "loss": "the error that training lowers",
    "token": "one word of a sequence",
    "target": "the trial that is being answered",
    "stored trial": "the last trial to store in the slot that is asked about",
    "layer, head": "layer 0 works first, and layer 1 on its output; L1H0 is head 0 of layer 1, one "
    "of several that attend side by side",
    "pair": "a sequence (clean), and a copy with one edit (corrupt)",
    "patch": "a run on a sequence, in which one part gets its input from an edited copy",
    "marker": "one test of a gate, scored by how often its patch brings the edited copy's "
    "answer. Input gating edits whether a trial stores, role addressing where it stores, and "
    "output gating which slot is read",
}
# A term is spotted by its name or its plural, but for these.
_SPOTTED_BY = {
    "perfect seed": "(im)?perfect",
    "dev, test": "dev|on test",
    "stored trial": "stored (trial|one)",
    "layer, head": r"layer[ -]\d|heads?|L\dH\d",
    "patch": "patch(es|ed|ing)?",
    "marker": "markers?|(in|out)put gating|role addressing",
}


def explained(sections: Sequence[Section]) -> list[Section]:
    """Each section with the terms that it uses, and that no section before it does."""
    left, found = {name: _SPOTTED_BY.get(name, f"{name}s?") for name in _MEANINGS}, []
    for section in sections:
        text = "\n".join(_texts(section))
        used = [name for name in left if re.search(rf"(?i)\b(?:{left[name]})\b", text)]
        left = {name: left[name] for name in left if name not in used}
        found.append(replace(section, terms=[(name, _MEANINGS[name]) for name in used]))
    return found


def _texts(section: Section) -> Iterator[str]:
    yield section.title
    for block in section.blocks:
        if isinstance(block, Text):
            yield block.text
        elif isinstance(block, Plot):
            yield from (block.finding, block.key)
        elif isinstance(block, Table) and block.columns:  # one with none lists the settings' keys
            yield block.note
            for cell in (*block.columns, *(cell for row in block.rows for cell in row.cells)):
                if isinstance(cell, Comparison):
                    yield from (line[0] for line in cell.lines)
                else:
                    yield f"{cell.text}\n{cell.note}" if isinstance(cell, Cell) else cell
