"""How the results were made."""

from collections.abc import Iterable

from gatescope.findings.results import Results
from gatescope.reports.blocks import Block, Cell, Row, Section, Table, Text
from gatescope.reports.phrases import words
from gatescope.settings import flatten

_CHOICE = (
    "The seed that is shown up close is the typical one: of the perfect seeds' commonest kind, it "
    "agrees with them on most claims. With no claims or no perfect seed it is the analysed one, "
    "with the best dev accuracy, ties going to the lowest dev loss. Intervals are 95%. Those for "
    "one model resample whole test sequences, and those over seeds treat each as one observation."
)
_RULES = (
    "Each verdict is computed by its rule. The thresholds were drawn up on pilot models from "
    "another implementation, and fixed before any of gatescope's runs."
)


def section(results: Results) -> Section:
    flat = {label: flatten(each) for label, each in results.settings.items()}
    keys = list(dict.fromkeys(key for each in flat.values() for key in each))
    varied = [key for key in keys if len({str(each.get(key)) for each in flat.values()}) > 1]
    shared: dict[str, list[str]] = {}
    for key in keys:
        if key not in varied:
            group, _, name = key.partition(".")
            shared.setdefault(group, []).append(
                f"{name} = {_short(next(iter(flat.values())).get(key))}"
            )
    if "runs" in results.tables:
        shared["engine"] = list(results.tables["runs"]["engine"].unique())
    shared["versions"] = [f"{name} {version}" for name, version in results.versions.items()]
    rows = [_items(words(group).capitalize(), values) for group, values in shared.items()]
    blocks: list[Block] = [Text(_RULES)] * bool(results.claims)
    blocks += [Text(_CHOICE), Table([], rows, style="plain")]
    if varied:
        rows = [
            _items(label, (f"{key} = {_short(each[key])}" for key in varied if key in each))
            for label, each in flat.items()
        ]
        blocks += [Text("The settings differ in these:"), Table([], rows, style="plain")]
    return Section("method", "Method", blocks)


def _items(name: str, values: Iterable[str]) -> Row:
    return Row([name, Cell("\n".join(values), style="items")])


def _short(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)
