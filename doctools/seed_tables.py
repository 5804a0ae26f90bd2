"""The docs' tables about seeds: how they did, what they do instead, and when they changed."""

from collections.abc import Mapping

import pandas as pd

from doctools.claim_tables import Studies
from doctools.collect import instructive_seeds
from doctools.markdown import table
from gatescope.analysis.readings import DEFAULT
from gatescope.analysis.statistics import mean
from gatescope.studies import wording
from gatescope.studies.results import Results

_VERDICTS = "gates", "partly gates", "does not gate", "inconclusive"


def _perfect(results: Results) -> pd.Series:
    return results.tables["runs"].set_index("seed")["accuracy"] == 1


def _audit_verdicts(results: Results) -> pd.Series:
    return results.tables["audit"].groupby("seed")["verdict"].first()


def overview(studies: Studies) -> str:
    def column(results: Results) -> dict[str, str]:
        ((setting, analysed),) = results.analysed.items()
        described, perfect = results.settings[setting], _perfect(results)
        accuracy, verdicts = results.tables["runs"]["accuracy"], _audit_verdicts(results)
        errors = results.tables.get("retest", pd.DataFrame(columns=["errors"]))["errors"]

        def counted(found: pd.Series) -> str:
            return ", ".join(f"{v}: {n}" for v in _VERDICTS if (n := (found == v).sum())) or "none"

        return {
            "setting": f"{described['task']['symbols']} symbols, d_model "
            f"{described['model']['d_model']}, rate {described['training']['lr']}, "
            f"{described['model']['positions']} positions",
            "perfect on test": f"{perfect.sum()} of {len(perfect)}",
            "test accuracy: lowest, mean, deviation": ", ".join(
                f"{each:.4f}" for each in (accuracy.min(), accuracy.mean(), accuracy.std())
            ),
            "audit of the perfect seeds": counted(verdicts[perfect]),
            "audit of the others": counted(verdicts[~perfect]),
            "analysed model": f"seed {analysed}: {verdicts[analysed]}",
            "retest of the perfect seeds, a million answers each": (
                f"{(errors == 0).sum()} of {len(errors)} make no error; at most {errors.max():,}"
                if len(errors)
                else "none to retest"
            ),
        }

    columns = [column(results) for results in studies.values()]
    rows = ([name, *(each[name] for each in columns)] for name in columns[0])
    return table(["", *(f"`{name}`" for name in studies)], rows)


def search(results: Results) -> str:
    return table(
        ["setting", "dev accuracy of each seed", "epochs", "mean", "deviation"],
        (
            [
                f"`{label}`" + (" (**chosen**)" if runs["chosen"].any() else ""),
                ", ".join(f"{value:.4f}" for value in runs["dev_accuracy"]),
                ", ".join(map(str, runs["epochs"])),
                f"{runs['dev_accuracy'].mean():.4f}",
                f"{runs['dev_accuracy'].std():.4f}",
            ]
            for label, runs in results.tables["search"].groupby("setting", sort=False)
        ),
    )


def follow_up(studies: Studies, measures: Mapping[str, str]) -> str:
    """Each measure in the analysed model, and as a mean over three kinds of seed."""

    def measured(results: Results) -> pd.DataFrame:
        evidence = results.tables["evidence"]
        return pd.concat([evidence[evidence["reading"] == DEFAULT], results.tables["alternatives"]])

    paper, contrast = studies["paper"], studies["contrast"]
    gates = _audit_verdicts(paper) == "gates"
    kinds = {
        "`paper`: perfect, and gates": (paper, _perfect(paper) & gates),
        "`paper`: other perfect": (paper, _perfect(paper) & ~gates),
        "`contrast`: imperfect": (contrast, ~_perfect(contrast)),
    }
    rows = []
    for measure, label in measures.items():
        cells = [label]
        for results in studies.values():
            found = measured(results).set_index(["measure", "seed"])["value"]
            value = found[measure, next(iter(results.analysed.values()))]
            cells.append(f"{value:.2f}" if value == value else "")
        for results, among in kinds.values():
            values = measured(results).set_index(["measure", "seed"])["value"][measure]
            cells.append(_estimate(mean(values[among].dropna().to_numpy())._asdict()))
        rows.append(cells)
    header = [f"`{name}`: analysed" for name in studies]
    header += [f"{name} ({among.sum()})" for name, (_, among) in kinds.items()]
    return table(["", *header], rows)


def transitions(studies: Studies) -> str:
    names = {
        "epoch": "median epoch of the jump in",
        "width": "mean width in",
        "lag": "median lag,",
        "halfway lag": "median lag to 0.75,",
    }
    lags = [results.tables["lags"].set_index(["measure", "curve"]) for results in studies.values()]
    return table(
        ["in epochs", *(f"`{name}`{part}" for name in studies for part in ("", " censored"))],
        (
            [
                f"{names[measure]} {curve.replace('_', ' ').replace(' - ', ' after ')}",
                *(
                    cell
                    for each in lags
                    for row in [each.loc[measure, curve]]
                    for cell in (_estimate(row), int(row["censored"]))
                ),
            ]
            for measure, curve in lags[0].index
        ),
    )


def models(studies: Studies) -> str:
    rows = []
    for name, results in studies.items():
        audit = results.tables["audit"]
        for seed, reason in instructive_seeds(results).items():
            values = map(wording.number, audit.loc[audit["seed"] == seed, "value"])
            rows.append([f"`{name}/models/seed-{seed}`", reason, *values])
    header = ["accuracy", "input gating", "role addressing", "output gating"]
    return table(["file in `results/`", "is", *header], rows)


def _estimate(row: Mapping[str, float]) -> str:
    value, low, high = (
        f"{row[key]:.2f}".replace("-0.00", "0.00").replace("nan", "n/a")
        for key in ("value", "low", "high")
    )
    return value if low == high == "n/a" else f"{value} [{low}, {high}]"
