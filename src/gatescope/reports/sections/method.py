"""How the results were made: what was not measured, the search, and the settings."""

from collections.abc import Iterable, Iterator
from functools import partial

import pandas as pd

from gatescope.findings.results import Results
from gatescope.reports.blocks import Block, Cell, Plot, Row, Table, Text, badge, section
from gatescope.reports.figures.scores import accuracy_by_setting
from gatescope.reports.methods import methods
from gatescope.reports.phrases import count, fixed, heading, percent, sentence
from gatescope.settings import flatten, seeds_text
from gatescope.statistics import number

_CHOICE = (
    "The seed that is shown up close is the typical one: of the perfect seeds' commonest kind, it "
    "agrees with them on most claims. With no claims or no perfect seed it is the one with the "
    "best dev accuracy, ties going to the lowest dev loss. Intervals for one model resample whole "
    "test sequences, and those over seeds treat each as one observation."
)
_RULES = (
    "Each verdict is computed by its rule. The thresholds were drawn up on pilot models from "
    "another implementation, and fixed before any of gatescope's runs."
)


@section("unmeasured", "Not measured", needs="unmeasured")
def unmeasured(_: Results, table: pd.DataFrame) -> Iterator[Block]:
    yield Text(
        "The tables and counts on this page leave out these seeds, for these analyses alone."
    )
    grouped = table.groupby(["analysis", "setting", "outcome", "reason"], sort=False)["seed"]
    rows = []
    for (analysis, setting, outcome, reason), seeds in grouped:
        which = seeds_text(map(int, seeds.dropna())).replace(",", ", ") or "all"
        why = sentence(reason.rstrip("."))
        rows.append(Row([Cell(analysis, setting), which, why, badge(outcome)]))
    yield Table(["Analysis", "Seeds", "Why", "Outcome"], rows, style="cards")


@section("search", "Search", needs="search")
def search(_: Results, table: pd.DataFrame) -> Iterator[Block]:
    if len(chosen := table[table["chosen"]]):
        label = chosen["setting"].iloc[0]
        finding = (
            f"Of {count(table['setting'].nunique(), 'setting')}, the search chose {label}, with a "
            f"mean dev accuracy of {percent(chosen['dev_accuracy'].mean())}."
        )
        key = (
            "Each point is a seed. The search saw dev results alone, never test data or markers, "
            "and the study went on with fresh seeds."
        )
        draw = partial(accuracy_by_setting, split="dev", chosen=label)
        yield Plot("search", draw, table, finding, key)
    table = table.astype({"dev_accuracy": float, "dev_loss": float})
    table = table.assign(failed=table["failure"] != "", perfect=table["dev_accuracy"] == 1)
    settings = table.groupby("setting", sort=False)
    won = settings["chosen"].any()
    yield Table.of(
        ("Setting", [Cell(label, "chosen" if each else "") for label, each in won.items()]),
        ("Seeds", settings.size()),
        ("Failed", settings["failed"].sum()),
        ("100% on dev", settings["perfect"].sum()),
        ("Mean dev accuracy", map(percent, settings["dev_accuracy"].mean())),
        ("Deviation, in points", map(fixed, 100 * settings["dev_accuracy"].std())),
        ("Mean dev loss", map(number, settings["dev_loss"].mean())),
        ("Mean epochs", [fixed(epochs, 1) for epochs in settings["epochs"].mean()]),
        marked=won,
    )


@section("paragraph", "A methods paragraph", needs="runs")
def paragraph(results: Results, _: pd.DataFrame) -> Iterator[Block]:
    text, references = methods(results)
    yield Text("This is written from the study's own settings, for you to adapt for a paper.")
    yield from map(Text, (text, *references))


@section("method", "Method")
def method(results: Results) -> Iterator[Block]:
    if results.claims:
        yield Text(_RULES)
    if not results.is_drawn:
        yield Text(_CHOICE)
    flat = {label: flatten(each) for label, each in results.settings.items()}
    keys = list(dict.fromkeys(key for each in flat.values() for key in each))
    varied = [key for key in keys if len({str(each.get(key)) for each in flat.values()}) > 1]
    shared: dict[str, list[str]] = {}
    for key, value in next(iter(flat.values()), {}).items():
        if key not in varied:
            group, _, name = key.partition(".")
            shared.setdefault(group, []).append(f"{name} = {_short(value)}")
    if "runs" in results.tables:
        shared["engine"] = list(results.tables["runs"]["engine"].unique())
    shared["versions"] = [f"{name} {version}" for name, version in results.versions.items()]
    yield Table([], [_items(heading(group), each) for group, each in shared.items()], style="plain")
    if varied and not results.is_drawn:
        rows = [
            _items(label, (f"{key} = {_short(each[key])}" for key in varied if key in each))
            for label, each in flat.items()
        ]
        yield Text("The settings differ in these:")
        yield Table([], rows, style="plain")


def _items(name: str, values: Iterable[str]) -> Row:
    return Row([name, Cell("\n".join(values), style="items")])


def _short(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)
