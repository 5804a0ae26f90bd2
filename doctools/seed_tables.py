"""The docs' tables about seeds: how they did, what they do instead, and when they changed."""

from collections.abc import Mapping

import pandas as pd

from doctools.claim_tables import Studies, tally
from doctools.markdown import table
from doctools.seeds import by_seed, instructive_seeds
from gatescope.paper import wording
from gatescope.paper.population import solution_mean
from gatescope.paper.readings import DEFAULT
from gatescope.studies.results import Results

_PASSES = {
    "gates": "pass",
    "partly gates": "partly pass",
    "does not gate": "fail",
    "inconclusive": "inconclusive",
}


def overview(studies: Studies) -> str:
    def column(results: Results) -> dict[str, str]:
        ((setting, analysed),) = results.analysed.items()
        described, seeds = results.settings[setting], by_seed(results).set_index("seed")
        accuracy, verdicts, perfect = seeds["accuracy"], seeds["narrow_verdict"], seeds["perfect"]
        task = described["task"]
        errors = results.tables.get("retest", pd.DataFrame(columns=["errors"]))["errors"]

        def counted(found: pd.Series) -> str:
            return (
                ", ".join(
                    f"{word}: {n}" for v, word in _PASSES.items() if (n := (found == v).sum())
                )
                or "none"
            )

        return {
            "symbols": f"{task['symbols']} "
            + (f"of {task['pool']}" if task.get("pool") else "fixed"),
            "width (d_model), first learning rate": (
                f"{described['model']['d_model']}, {described['training']['lr']}"
            ),
            "claims": tally(results),
            "perfect on test": f"{perfect.sum()} of {len(perfect)}",
            "test accuracy: lowest, mean, deviation": ", ".join(
                f"{each:.4f}" for each in (accuracy.min(), accuracy.mean(), accuracy.std())
            ),
            "narrow patches, in the perfect seeds": counted(verdicts[perfect]),
            "in the others": counted(verdicts[~perfect]),
            "in the analysed model": f"seed {analysed}: {_PASSES[verdicts[analysed]]}",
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
    """Each measure in a study's analysed model, and as a mean over each kind of its seeds."""
    columns = {}
    for name, results in studies.items():
        evidence = results.tables["evidence"].loc[lambda rows: rows["reading"] == DEFAULT]
        found = pd.concat([evidence, results.tables["alternatives"]])
        values = found.pivot(index="seed", columns="measure", values="value")[list(measures)]
        (analysed,) = results.analysed.values()
        columns[f"`{name}`: analysed"] = [f"{value:.2f}" for value in values.loc[analysed]]
        for kind, seeds in by_seed(results).query("perfect").groupby("kind", observed=True):
            heading = f"`{name}`: {kind} ({len(seeds)})"
            columns[heading] = [averaged(values.loc[seeds["seed"], each]) for each in measures]
    return table(["", *columns], zip(measures.values(), *columns.values(), strict=True))


def averaged(values: pd.Series) -> str:
    """The mean over the seeds in which it is defined, with its interval."""
    return _estimate(solution_mean(values)._asdict())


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
