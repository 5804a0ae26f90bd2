"""Our own words, and those of the trade, for the section in which each first appears."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from gatescope.reports.blocks import Cell, Comparison, Plot, Section, Table, Text

# The name, how it is spotted, and what it means. The opening explains seed, gate, key and query.
_TERMS = (
    ("perfect seed", r"(im)?perfect", "a trained model that makes no error on test"),
    ("analysed seed", "analysed", "the seed that did best on dev"),
    ("dev, test", "dev|on test", "fresh sequences: dev for choosing, and test for scoring"),
    ("epoch", "epochs?", "one pass through the training sequences"),
    ("loss", "loss", "the error that training lowers"),
    ("plateau", "plateau", "the early part of training, in which the loss hardly falls"),
    ("setting", "settings?", "one choice of task, model and training, run with several seeds"),
    (
        "sinusoidal, learned",
        "sinusoid(al|s)",
        "how a model is told each token's position: by fixed waves, or by a code that it learns",
    ),
    ("chance", "chance", "what a model scores if it ignores the sequence"),
    ("token", "tokens?", "one word of a sequence"),
    ("target", "targets?", "the trial that is being answered"),
    (
        "stored trial",
        "stored (trial|one)",
        "the last trial to store in the slot that is asked about",
    ),
    ("opening trials", "opening", "the unscored stores that fill the registers at the start"),
    (
        "store heuristic",
        "store heuristic",
        "a shortcut: say same if the register ever held the symbol",
    ),
    ("attention", "attention|attends", "how much the model looks at each earlier token, out of 1"),
    (
        "layer, head",
        r"layer[ -]\d|heads?|L\dH\d",
        "layer 0 works first, and layer 1 on its output; L1H0 is head 0 of layer 1, one of "
        "several that attend side by side",
    ),
    ("values", "values", "what attention fetches from the tokens that it looks at"),
    ("embed", "embed(ding)?", "the tokens as they enter the model, before any layer"),
    ("pair", "pairs?", "a sequence (clean), and a copy with one edit (corrupt)"),
    (
        "patch",
        "patch(es|ed|ing)?",
        "a run on the clean sequence, in which one part gets its input from the edited copy",
    ),
    ("flips", "flips?(?!-flop)", "changes to the answer that is right for the edited copy"),
    ("sender, receiver", "senders?|receiver", "where a patch is taken from, and where it goes in"),
    ("audit", "audit", "our test of whether any model gates, which scores its markers"),
    (
        "marker",
        "markers?",
        "one test of a gate: how often a patch flips the answer, with each direction of flip "
        "counting equally",
    ),
    ("input gating", "input gating", "the marker in which a trial that stored no longer does"),
    ("role addressing", "role addressing", "the marker in which a store goes to another slot"),
    ("output gating", "output gating", "the marker in which the target asks for another slot"),
    (
        "gating",
        "(mean|with|against) gating|gates most",
        "the mean of input and output gating; of all markers, if a task lacks one of those",
    ),
    (
        "narrow patch, whole gate",
        "narrow patch(es)?|whole gates?",
        "a patch at the marker's own tokens, and one at every token",
    ),
    (
        "logit difference",
        "logit difference",
        "how strongly the model prefers one answer to the next",
    ),
    (
        "precision, recall",
        "precision",
        "how often an answer is right when it is given, and given when it is right",
    ),
    ("total variation", "total variation", "the share of attention that moves to other tokens"),
    ("ablation", "ablations?", "replacing a part's output, to see what is lost"),
    ("lure", "lures?", "a trial whose symbol suggests a wrong answer"),
    (
        "resampling",
        "resampl(ed|ing|e ablation)",
        "giving a part its output for an unrelated sequence",
    ),
    ("reading layer", "reading layer", "the layer that fetches the stored trial"),
    (
        "stored.register",
        r"(stored|target)\.\w+",
        "a trial's token: here, the stored trial's register",
    ),
    ("lesion", "lesions?", "switching off one part of a model"),
    ("PBWM", "PBWM", "a model of how the prefrontal cortex and the basal ganglia gate memory"),
)


def explained(sections: Sequence[Section]) -> list[Section]:
    """Each section with the terms that it uses, and that no section before it does."""
    left, found = list(_TERMS), []
    for section in sections:
        text = "\n".join(_texts(section))
        used = [term for term in left if re.search(rf"(?i)\b(?:{term[1]})\b", text)]
        left = [term for term in left if term not in used]
        found.append(replace(section, terms=[(name, meaning) for name, _, meaning in used]))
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
