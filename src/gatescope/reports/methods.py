"""A methods paragraph for a paper, written from a study's own settings, and its references."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from string import Formatter
from typing import Any

import pandas as pd

from gatescope.analysis.gating.conclusion import GATES_FROM
from gatescope.findings.results import Results
from gatescope.models.parts import part_names
from gatescope.models.registry import ARCHITECTURES
from gatescope.paper.verdicts import FEWEST_SEEDS
from gatescope.reports.phrases import count, listing, span
from gatescope.reports.view import views
from gatescope.settings import defaults, sections_of
from gatescope.store.setting import PARENT
from gatescope.tasks.identity import RULES
from gatescope.tasks.registry import TASKS, is_built_in
from gatescope.tasks.splits import HELD_OUT_SEQUENCES
from gatescope.training import Training
from gatescope.training.graft import Graft

Values = Mapping[str, Any]

_REFERENCES = {
    "Goldowsky-Dill et al., 2023": "Localizing model behavior with path patching. arXiv:2304.05969",
    "Gu and Dao, 2023": "Mamba: Linear-time sequence modeling with selective state spaces. "
    "arXiv:2312.00752",
    "Liu et al., 2023": "Exposing attention glitches with flip-flop language modeling. "
    "arXiv:2306.00946",
    "Loshchilov and Hutter, 2019": "Decoupled weight decay regularization. arXiv:1711.05101",
    "O'Reilly and Frank, 2006": "Making working memory work: A computational model of learning in "
    "the prefrontal cortex and basal ganglia. Neural Computation, 18(2), 283-328",
    "Rac-Lubashevsky and Frank, 2021": "Analogous computations in working memory input, output and "
    "motor gating. PLoS Computational Biology, 17(6), e1008971",
    "Traylor et al., 2024": "Transformer mechanisms mimic frontostriatal gating operations when "
    "trained on human working memory tasks. arXiv:2402.08211",
    "Vaswani et al., 2017": "Attention is all you need. NeurIPS 30",
}
# Any setting that a phrase leaves out is added to it, unless it has its default.
_PHRASES = {
    "reference-back": "reference-back (Rac-Lubashevsky and Frank, 2021), written as text (Traylor "
    "et al., 2024), with {registers} register(s), {symbols} symbols and {trials} scored trials in "
    "a sequence",
    "sir-2": "store, ignore, recall (O'Reilly and Frank, 2006), with {registers} register(s), "
    "{symbols} symbols and {trials} trials in a sequence",
    "flip-flop": "flip-flop (Liu et al., 2023), with {trials} trials in a sequence",
    "n-back": "n-back, with n = {n}, {symbols} symbols and {trials} scored trials in a sequence",
    "transformer": "a causal Transformer (Vaswani et al., 2017) of width {d_model}, with {layers} "
    "layer(s) of {heads} attention head(s) of width {d_head}, {positions} position code, {d_mlp}, "
    "{layer_norm}, and first weights whose deviation was {init_scale} over the root of the width",
    "lstm": "a one-layer LSTM of {d_model} cells",
    "ssm": "a selective state-space model (Gu and Dao, 2023) of {layers} layer(s) and width "
    "{d_model}",
    "pbwm-like": "a reduced form of PBWM, a model of prefrontal and basal-ganglia gating "
    "(O'Reilly and Frank, 2006), with {stripes} stripe(s)",
}
_WORDS: dict[str, Callable[[Any], str]] = {
    "positions": lambda code: "no" if code == "none" else f"a {code}",
    "d_mlp": lambda units: f"MLPs of {units} units" if units else "no MLPs",
    "layer_norm": lambda on: "layer norm" if on else "no layer norm",
}
_BY_GRADIENTS = (
    "minimised the cross-entropy of the scored answers by AdamW (Loshchilov and Hutter, 2019), "
    "with a first learning rate of {lr}, a weight decay of {weight_decay}, and {sequences} "
    "sequences to an epoch in batches of {batch_size}"
)
_BY_REWARD = "learnt from reward on each trial, with {sequences} sequences to an epoch"
_HISTORIES = {
    "start": "began with all or part of a trained model",
    "after": "went on from their own model of an earlier stage",
    "mix": "were also trained on smaller versions of the task",
}
_GRAFT = "graft"
_ENDINGS = {
    "reached criterion": "met the criterion for stopping",
    "censored": "reached the last epoch without meeting the criterion",
    "collapsed": "learnt the task and lost it again",
    "failed": "failed",
}
_OF_TABLES = {
    "search": "The settings were chosen by a search on the validation accuracy of other seeds.",
    "solution_kind": "Each network's kind of solution was classified by path patching "
    "(Goldowsky-Dill et al., 2023).",
    "verdicts": "A claim of the original study (Traylor et al., 2024) about one network counted as "
    "replicated if it held in most of the networks that made no error on test, of which "
    f"{FEWEST_SEEDS} were required.",
    "comparisons": "Settings were compared by two-sided permutation tests over seeds, with Holm's "
    "correction.",
    "atlas_effects": "Each choice's effect was tested by permutation, with Holm's correction.",
}
_PATCHING = (
    "Gating was tested by path patching (Goldowsky-Dill et al., 2023): a cue was edited so that "
    "the right answer changed, and the edit was passed to one gate alone. A test's score was the "
    "share of answers that followed the edit{balanced}. A network that had learnt the task counted "
    f"as gating if every test scored at least {GATES_FROM:.0%}, with the patch made {{where}}."
)


def methods(results: Results) -> tuple[str, list[str]]:
    """The paragraph, and an entry for each work that it cites."""
    text = " ".join(_sentences(results))
    text = re.sub(r"(?<![\d,.])(?<! or )(1 [a-z ]+)\(s\)", r"\1", text).replace("(s)", "s")
    return text, [f"{name}. {work}." for name, work in _REFERENCES.items() if name in text]


def _sentences(results: Results) -> Iterator[str]:
    settings, runs = [view.described for view in views(results)], results.tables["runs"]
    drawn = " that were drawn at random" * results.is_drawn
    among = f", in {len(settings)} settings{drawn}," * (len(settings) > 1)
    trained_with = results.tables.get("settings", {}).get("trained_with.gatescope")
    version = _either([results.versions["gatescope"]] if trained_with is None else trained_with)
    yield f"We made {count(len(runs), 'training run')}{among} with gatescope {version}."
    lineages = [_lineage(each) for each in settings]
    begun = [each[0] for each in lineages]
    for part, key, known in ("task", "name", TASKS), ("model", "kind", ARCHITECTURES):
        kinds = _kinds([each[part] for each in begun], key, known)
        yield f"The {part} was {'; or '.join(kinds)}."
    yield from _training([each["training"] for each in begun])
    for key, history in _HISTORIES.items():
        if number := sum(key in each for each in begun):
            yield f"{_runs_of(number, len(settings))} {history}."
    if number := sum(len(each) > 1 for each in lineages):
        yield f"{_runs_of(number, len(settings))} were forked from another run during its training."
    for depth in range(1, max(map(len, lineages))):
        forks = [each[depth] for each in lineages if len(each) > depth]
        yield from _changes(forks, "At" if depth == 1 else "Then, at")
    yield from _endings(runs)
    yield (
        f"Validation and test sets had {HELD_OUT_SEQUENCES:,} sequences each, which never occurred "
        "in training. Scores are those of each run's last epoch, with 95% intervals."
    )
    if results.has_several_tasks or any(x[0]["task"] != x[-1]["task"] for x in lineages):
        yield "Each run was tested on the task on which its training ended."
    if "whole" in results.tables.get("audit", ()):
        balanced = ", averaged over the directions of change"
        yield _PATCHING.format(balanced=balanced, where="at the test's own tokens or at all tokens")
    elif "audit" in results.tables:
        yield _PATCHING.format(balanced="", where="at the test's own tokens")
    yield from (said for table, said in _OF_TABLES.items() if table in results.tables)
    if "comparisons" in results.tables and results.tables["comparisons"]["paired"].any():
        yield "Runs that came from the same model were compared as pairs."


def _runs_of(number: int, settings: int) -> str:
    return "All runs" if number == settings else f"Runs of {count(number, 'setting')}"


def _lineage(setting: Values) -> list[Values]:
    """The setting with which its runs began, and then each fork on the way to this one."""
    return [*_lineage(setting[PARENT]), setting] if "fork" in setting else [setting]


def _changes(forks: Sequence[Values], opening: str) -> Iterator[str]:
    """A sentence for each set of settings that some of the forks changed."""
    groups: dict[tuple[str, ...], list[tuple[int, Values, Values]]] = {}
    for fork in forks:
        old, new = _changeable(fork[PARENT]), _changeable(fork)
        if start := fork.get("start"):
            new[_GRAFT] = start.get("graft") or f"all but the layers, and {start['layers']}"
        keys = tuple(key for key in old | new if old.get(key) != new.get(key))
        groups.setdefault(keys, []).append((fork["fork"]["step"], old, new))
    for keys, group in groups.items():
        steps, olds, news = zip(*group, strict=True)
        said = [_change(key, olds, news) for key in keys] or ["nothing"]
        yield f"{opening} step {_either(steps)}, a fork changed {listing(said)}."


def _changeable(setting: Values) -> dict[str, Any]:
    """What a fork can change, by the names that a sentence gives it."""
    training = defaults(Training) | setting["training"]
    held = Graft(**setting["start"]).frozen if "start" in setting else ()
    training["freeze"] = "+".join(part_names("freeze", [training["freeze"] or "", *held]))
    task = {f"the task's {key}": x for key, x in setting["task"].items() if key != RULES}
    mixed = enumerate(sections_of(setting.get("mix", {})), 1)
    mix = {f"the {key} of mixed task {n}": x for n, each in mixed for key, x in each.items()}
    return task | training | mix


def _change(key: str, olds: Sequence[Values], news: Sequence[Values]) -> str:
    was, became = (_values_of(key, (x.get(key) for x in each)) for each in (olds, news))
    if key == _GRAFT:
        return f"some weights to another model's ({became})"
    if key == "intervention" and was == became:
        return f"the code or settings of the intervention {was}"
    return f"{key} from {was} to {became}"


def _kinds(parts: Sequence[Values], key: str, known: Mapping[str, type]) -> Iterator[str]:
    """A phrase for each task, or each kind of model."""
    for name in dict.fromkeys(each[key] for each in parts):
        own = [each for each in parts if each[key] == name]
        if name in known and name in _PHRASES and (known is not TASKS or is_built_in(own[0])):
            yield _filled(_PHRASES[name], own, defaults(known[name]) | {key: name})
        else:
            yield f"“{name}”" + _filled("", own, {key: name})


def _training(parts: Sequence[Values]) -> Iterator[str]:
    if taught := [dict(each) for each in parts if "lr" in each]:
        halving = [each.pop("halving_epochs") for each in taught]
        yield f"Training {_filled(_BY_GRADIENTS, taught, defaults(Training))}."
        decays = (f"divided by 1 + epoch / {each:g}" if each else "constant" for each in halving)
        yield f"The rate was {_either(decays)}."
    if rewarded := [each for each in parts if "lr" not in each]:
        yield f"The basal-ganglia model {_filled(_BY_REWARD, rewarded, defaults(Training))}."


def _endings(runs: pd.DataFrame) -> Iterator[str]:
    yield f"Runs lasted {span(runs['epochs'], str)} epoch(s)."
    if rules := runs[["stop_at", "patience"]].dropna().to_records(index=False).tolist():
        bars = _either(f"{100 * bar:g}% for {patience} epoch(s)" for bar, patience in rules)
        which = "A run" if len(rules) == len(runs) else f"In {len(rules):,} of the runs, training"
        yield f"{which} was to stop once validation accuracy had been {bars}."
    ended = runs["status"].value_counts()
    if said := [f"{ended[name]:,} {did}" for name, did in _ENDINGS.items() if name in ended]:
        yield f"Of the runs, {listing(said)}."


def _filled(phrase: str, parts: Sequence[Values], usual: Values) -> str:
    """The phrase with the values that the settings have, and then their other unusual ones."""
    table = pd.DataFrame([{**usual, **each} for each in parts], dtype=object)
    table = table.drop(columns=RULES, errors="ignore").where(table.notna(), None)
    named = {key for _, key, _, _ in Formatter().parse(phrase) if key}
    values = {key: _named(key, table[key]) for key in named}
    others = "; ".join(
        _aside(key, table[key]) if key in usual else f"{key} = {_either(table[key])}"
        for key in table
        if key not in named and any(x != usual.get(key) for x in table[key])
    )
    return phrase.format_map(values) + f" ({others})" * bool(others)


def _named(key: str, values: pd.Series) -> str:
    """The values of a setting for which a phrase has a place."""
    if key not in _WORDS:
        return _either(values)
    return "either " * (values.nunique() > 1) + _either(map(_WORDS[key], values))


def _aside(key: str, values: pd.Series) -> str:
    """One of gatescope's settings for which no phrase has a place."""
    if key == "pool":
        fixed = "fixed symbols, or " * (0 in set(values))
        return f"{fixed}symbols drawn from a pool of {_either(filter(None, values))}"
    return f"{key} = {_values_of(key, values)}"


def _values_of(key: str, values: Iterable[Any]) -> str:
    if key == "intervention":  # its class's name, without the digest of its code
        return _either(each and each.split()[0] for each in values)
    return _either(values)


def _either(values: Iterable[Any]) -> str:
    return " or ".join(dict.fromkeys(map(_written, values)))


def _written(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return "none" if value in (None, "", ()) else str(value)
    return f"{value:,}" if isinstance(value, int) else f"{value:.6g}"
