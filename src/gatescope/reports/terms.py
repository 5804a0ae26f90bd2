"""Our own words, and those of the trade, for the section in which each first appears."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from gatescope.reports.blocks import Cell, Comparison, Plot, Section, Table, Text

# The opening explains seed, gate, key and query.
_MEANINGS = {
    "perfect seed": "a trained model that makes no error on test",
    "analysed seed": "the seed that did best on dev",
    "dev, test": "fresh sequences: dev for choosing, and test for scoring",
    "epoch": "one pass through the training sequences",
    "loss": "the error that training lowers",
    "plateau": "the early part of training, in which the loss hardly falls",
    "setting": "one choice of task, model and training, run with several seeds",
    "sinusoidal, learned": "how a model is told each token's position: by fixed waves, or by a "
    "code that it learns",
    "chance": "what a model scores if it ignores the sequence",
    "token": "one word of a sequence",
    "target": "the trial that is being answered",
    "stored trial": "the last trial to store in the slot that is asked about",
    "opening trials": "the unscored stores that fill the registers at the start",
    "store heuristic": "a shortcut: say same if the register ever held the symbol",
    "attention": "how much the model looks at each earlier token, out of 1",
    "layer, head": "layer 0 works first, and layer 1 on its output; L1H0 is head 0 of layer 1, one "
    "of several that attend side by side",
    "values": "what attention fetches from the tokens that it looks at",
    "embed": "the tokens as they enter the model, before any layer",
    "pair": "a sequence (clean), and a copy with one edit (corrupt)",
    "patch": "a run on the clean sequence, in which one part gets its input from the edited copy",
    "flips": "changes to the answer that is right for the edited copy",
    "sender, receiver": "where a patch is taken from, and where it goes in",
    "audit": "our test of whether any model gates, which scores its markers",
    "marker": "one test of a gate: how often a patch flips the answer, with each direction of flip "
    "counting equally",
    "input gating": "the marker in which a trial that stored no longer does",
    "role addressing": "the marker in which a store goes to another slot",
    "output gating": "the marker in which the target asks for another slot",
    "gating": "the mean of input and output gating; of all markers, if a task lacks one of those",
    "narrow patch, whole gate": "a patch at the marker's own tokens, and one at every token",
    "logit difference": "how strongly the model prefers one answer to the next",
    "precision, recall": "how often an answer is right when it is given, and given when it is "
    "right",
    "total variation": "the share of attention that moves to other tokens",
    "ablation": "replacing a part's output, to see what is lost",
    "lure": "a trial whose symbol suggests a wrong answer",
    "resampling": "giving a part its output for an unrelated sequence",
    "reading layer": "the layer that fetches the stored trial",
    "stored.register": "a trial's token: here, the stored trial's register",
    "lesion": "switching off one part of a model",
    "PBWM": "a model of how the prefrontal cortex and the basal ganglia gate memory",
}
# A term is spotted by its name or its plural, but for these.
_SPOTTED_BY = {
    "perfect seed": "(im)?perfect",
    "analysed seed": "analysed",
    "dev, test": "dev|on test",
    "sinusoidal, learned": "sinusoid(al|s)",
    "stored trial": "stored (trial|one)",
    "opening trials": "opening",
    "attention": "attention|attends",
    "layer, head": r"layer[ -]\d|heads?|L\dH\d",
    "embed": "embed(ding)?",
    "patch": "patch(es|ed|ing)?",
    "flips": "flips?(?!-flop)",
    "sender, receiver": "senders?|receiver",
    "gating": "(mean|with|against) gating|gates most",
    "narrow patch, whole gate": "narrow patch(es)?|whole gates?",
    "precision, recall": "precision",
    "resampling": "resampl(ed|ing|e ablation)",
    "stored.register": r"(stored|target)\.\w+",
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
