"""The tables and the figure of the fits to people, from the committed results."""

import pandas as pd

from doctools import fits, markdown
from doctools.collect import FITS, RESULTS
from doctools.markdown import interval
from doctools.predictions import counted, tabled
from doctools.topics import Drawn
from gatescope.analysis.gating.conclusion import GATES_FROM
from gatescope.models.kinds.leaky_gate import LOG_TIME, PARAMETERS
from gatescope.people.costs.contrasts import MAIN_COSTS
from gatescope.people.likeness.candidates import baseline_label
from gatescope.people.likeness.sample import TOGETHER
from gatescope.reports.figures.likeness import fit_against_people


def drawn() -> Drawn:
    rows = pd.read_parquet(RESULTS / "fits/fits.parquet")
    each = fits.by_fit(rows)
    tests = [*fits.of_kinds(each), *fits.of_sessions(rows), *fits.of_controls(rows)]
    return {
        "title": _title(each),
        "defaults": _defaults(),
        "sizes": _sizes(each),
        "costs": _costs(each),
        "parameters": _parameters(fits.of_job(rows, fits.READABLE)),
        "predictions": tabled(tests),
        "fit": fit_against_people(*(_kept(FITS[0], name) for name in ("likeness", "histories"))),
    }


def _kept(fit: str, table: str) -> pd.DataFrame:
    return pd.read_parquet(RESULTS / f"fits/{fit}-{table}.parquet")


def _title(each: pd.DataFrame) -> str:
    def row(own: pd.DataFrame) -> list[str]:
        alike = own["rt"] >= fits.LIKE_PEOPLE_FROM
        gates, narrow = own.loc[alike, "gates"], own.loc[alike, "input_gating"] >= GATES_FROM
        holds = "**yes**" if gates.mean() >= fits.NEARLY_ALL else "no"
        partly = own.loc[alike, "verdict"] == "partly gates"
        counts = (flags.sum() for flags in (gates, partly, narrow))
        return [f"{own['rt'].max():.2f}", counted(alike), *map(str, counts), holds]

    header = ["kind", "best likeness", "fits that behave like people", "of those, gate"]
    header += ["partly gate", "pass the paper's narrow patch", "the title holds"]
    kinds = each.groupby("kind", sort=False)
    return markdown.table(header, ([fits.KINDS[kind], *row(own)] for kind, own in kinds))


def _defaults() -> str:
    rows = []
    for name in FITS:
        table = _kept(name, "likeness").set_index(["measure", "model"])
        for measure, noun in {"rt": "times", "errors": "errors"}.items():
            fitted, simple = (table.loc[measure, m] for m in ("lstm", baseline_label(TOGETHER)))
            scores = interval(fitted, 2), interval(simple, 2), f"{fitted.ceiling:.2f}"
            rows.append([name.removeprefix("fit-"), noun, *scores])
    return markdown.table(["task", "likeness to", "LSTM", "baselines", "noise ceiling"], rows)


def _spread(values: pd.Series, digits: int) -> str:
    """The seeds' mean, and their range."""
    mean, least, most = (f"{x:z.{digits}f}" for x in (values.mean(), values.min(), values.max()))
    return mean if len(values) == 1 else f"{mean} ({least} to {most})"


def _name(kind: str, size: int) -> str:
    return f"{fits.KINDS[kind]}, {size:.0f}" if size else fits.KINDS[kind]


def _sizes(each: pd.DataFrame) -> str:
    header = ["model, width", "weights", "times", "errors", "converged", "gates", "all four costs"]
    return markdown.table(
        header,
        (
            [
                _name(*key),
                f"{own['weights'].max():,.0f}",
                *(_spread(own[measure], 2) for measure in ("rt", "errors")),
                *(counted(own[flag] > 0) for flag in ("converged", "gates", "all_costs")),
            ]
            for key, own in each.groupby(["kind", "size"], sort=False)
        ),
    )


def _costs(each: pd.DataFrame) -> str:
    def row(own: pd.DataFrame) -> list[str]:
        paths = [
            f"{cost} {path}" for cost in MAIN_COSTS[:2] for path in ("through the gate", "whole")
        ]
        through = [f"{own[path].mean():z.0f}" for path in paths]
        costs = [_spread(own[f"cost {name}"], 0) for name in MAIN_COSTS]
        return [*costs, " of ".join(through[:2]), " of ".join(through[2:])]

    widest = each[each["size"] == each.groupby("kind")["size"].transform("max")]
    header = ["in ms", *MAIN_COSTS, "opening through the gate", "closing through the gate"]
    groups = widest.groupby(["kind", "size"], sort=False)
    return markdown.table(header, ([_name(*key), *row(own)] for key, own in groups))


def _parameters(own: pd.DataFrame) -> str:
    def row(name: str, unit: str) -> list[str]:
        lost = (f"{own['value'][f'lost {measure} {name}']:z.2f}" for measure in ("rt", "errors"))
        value = interval(own.loc[f"parameter {name}"], 0 if unit == LOG_TIME else 2)
        return [f"`{name}`", value, "ms" if unit == LOG_TIME else unit, *lost]

    header = ["parameter", "value", "unit", "likeness lost: times", "errors"]
    return markdown.table(header, (row(name, unit) for name, (unit, _) in PARAMETERS.items()))
