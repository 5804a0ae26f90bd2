"""Copies a finished study's small tables, and its most instructive models, into the repository."""

import shutil
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from doctools.seeds import instructive_seeds, shipped_seeds
from gatescope.findings.atlas import atlas_tables
from gatescope.findings.results import Results
from gatescope.reports.view import views
from gatescope.statistics.tidy import COLLAPSED
from gatescope.store.results import read_results, write_results
from gatescope.store.seed_folder import MODEL, STATUS
from gatescope.store.study_folder import seed_folder
from gatescope.studies.study_file import read_study

ROOT = Path(__file__).parent.parent
RESULTS = ROOT / "results"
SHIPPED = ROOT / "src/gatescope/models"

# Tables that no page uses, and that are large for it.
_BULKY = "baselines", "comparisons", "curves", "settings"
_LEFT_OUT = {
    "brain": ("baselines", "comparisons"),
    "brain-capacity": ("baselines", "curves"),
    "brain-lesions": ("baselines", "curves", "settings"),
    "brain-rates": ("baselines", "curves", "settings", "learning"),
    "capacity-again": _BULKY,
    "clamps": ("baselines", "comparisons", "settings"),
    "curriculum": ("comparisons",),
    "donors": _BULKY,
    "dose": ("baselines", "comparisons"),
    "forks": _BULKY,
    "grafts": _BULKY,
    "held-out-again": _BULKY,
    "lengths": ("baselines", "comparisons"),
    "lengths-no-positions": ("baselines", "comparisons"),
    "no-answers": ("baselines",),
    "people": ("baselines", "comparisons", "curves"),
    "people-gating": ("baselines", "curves"),
    "positions": _BULKY,
    "stability": ("baselines", "comparisons"),
    "survival": ("baselines", "comparisons"),
}
# Tables over the whole group alone: the people's data is not ours to pass on.
_OF_LIKENESS = {
    "people": ("likeness", "models", "seeds", "margin-costs", "histories", "controls"),
    "people-gating": ("likeness", "seeds"),
}
# The default fits of the public files. Their models and people's own parameters are not kept.
FITS = "fit-reference-back", "fit-n-back"


def study_files() -> dict[str, Path]:
    """The studies that are not presets. Only their tables are kept, and the donors of grafts."""
    return {path.stem: path for path in sorted(ROOT.glob("studies/*.toml"))}


def likeness_tables(name: str) -> dict[str, pd.DataFrame]:
    return {path.stem: pd.read_parquet(path) for path in (RESULTS / name / "likeness").iterdir()}


def _collect_likeness(name: str, folder: Path) -> None:
    collect(name, folder / "study")
    (target := RESULTS / name / "likeness").mkdir()
    for each in _OF_LIKENESS[name]:
        table = pd.read_csv(folder / f"{each}.csv").round(5)
        table.to_parquet(target / f"{each}.parquet", index=False, compression="zstd")


def collect(name: str, folder: Path) -> None:
    """`folder` is the --out of `study`, `replicate`, `likeness` or `fit`."""
    if name in FITS:
        (RESULTS / "fits").mkdir(parents=True, exist_ok=True)
        for each in "likeness", "histories":
            table = pd.read_csv(folder / f"fit-{each}.csv").round(5)
            table.to_parquet(RESULTS / f"fits/{name}-{each}.parquet", compression="zstd")
        return
    if (folder / "likeness.csv").exists():
        _collect_likeness(name, folder)
        return
    results, target = read_results(folder), RESULTS / name
    if results.is_drawn:
        _collect_atlas(results, target)
        return
    results.tables = {k: t for k, t in results.tables.items() if k not in _LEFT_OUT.get(name, ())}
    shutil.rmtree(target, ignore_errors=True)
    write_results(results, target, csv=False)
    if name == "donors":
        _keep_models(results.tables["runs"]["seed"], "main", folder, target)
    if name in study_files():
        return
    for model, (setting, seed) in shipped_seeds(name, results).items():
        shutil.copyfile(
            seed_folder(folder, setting, seed) / MODEL, SHIPPED / f"{model}.safetensors"
        )
    if len(results.analysed) > 1:
        _keep_featured_models(results, folder, target)
        return
    (setting,) = results.analysed
    _keep_models(instructive_seeds(results), setting, folder, target)


def _keep_models(seeds: Iterable[int], setting: str, folder: Path, target: Path) -> None:
    (target / "models").mkdir()
    for seed in seeds:
        final = seed_folder(folder, setting, seed) / MODEL
        shutil.copyfile(final, target / f"models/seed-{seed}.safetensors")


def _collect_atlas(results: Results, target: Path) -> None:
    """Keep a row for each seed, beside those of other seeds that were collected before."""
    runs = results.tables["runs"].drop(columns=COLLAPSED, errors="ignore")
    kinds = results.tables["solution_kind"].drop(columns=["accuracy", COLLAPSED], errors="ignore")
    seeds = runs.merge(kinds, "left").assign(**results.versions)
    if (file := target / "seeds.parquet").exists():
        seeds = pd.concat([seeds, pd.read_parquet(file)]).drop_duplicates("seed")
    target.mkdir(parents=True, exist_ok=True)
    seeds = seeds.sort_values("seed", ignore_index=True)
    seeds.to_parquet(file, compression="zstd")
    atlas_effects(seeds).to_parquet(target / "effects.parquet", compression="zstd")


def atlas_effects(seeds: pd.DataFrame) -> pd.DataFrame:
    """The table `atlas_effects` of these seeds, as if they had been run together."""
    draws = read_study(study_files()["atlas"], {"seeds": seeds["seed"].tolist()}).draws
    assert draws is not None
    runs = seeds.assign(**{COLLAPSED: seeds["status"] == "collapsed"})
    runs = runs if runs[COLLAPSED].any() else seeds
    results = Results("", {}, {}, [], {}, {"runs": runs, "solution_kind": seeds})
    return atlas_tables(results, draws)["atlas_effects"]


def _keep_featured_models(results: Results, folder: Path, target: Path) -> None:
    """Settings share their seeds' numbers, so these keep their places in the study's folder."""
    for view in views(results):
        (target / "runs" / view.label).mkdir(parents=True)
        for seed in {results.analysed[view.label], int(view.featured or 0)}:
            (kept := seed_folder(target, view.label, seed)).mkdir()
            for file in MODEL, STATUS:
                shutil.copyfile(seed_folder(folder, view.label, seed) / file, kept / file)
