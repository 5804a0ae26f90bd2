"""The tables and figures of the README and the pages on the paper, from the committed results."""

from pathlib import Path
from runpy import run_path

import gatescope as gs
from doctools import claim_tables, markdown, predictions, seed_tables
from doctools.claim_tables import Studies
from doctools.collect import RESULTS, ROOT, study_files
from doctools.seeds import CITED, CONTROL, apart, claims_met_on_dev
from gatescope.findings.results import Results
from gatescope.paper.claims import OF_ONE_MODEL
from gatescope.reports.figures import export, grids
from gatescope.reports.figures.style import styled
from gatescope.reports.phrases import span
from gatescope.store.results import read_results

EARLIER = "pool", "paper-pool", "paper", "contrast"
STUDIES = "full", "short", *EARLIER
PRESETS = [name for name in STUDIES if name not in study_files()]
PAGES = "README.md", "docs/findings/replication.md", "docs/findings/earlier-readings.md"
_CODES = {CITED: "sinusoidal positions", CONTROL: "learned positions"}


def drawn() -> dict[Path, str]:
    """What each file should hold."""
    studies = {name: read_results(RESULTS / name) for name in STUDIES}
    texts = _present(studies["full"], studies["short"]) | _earlier(studies)
    for prefix, names in ("", ("full", "short")), ("earlier_", EARLIER):
        texts[f"{prefix}settings"] = seed_tables.settings(_named(studies, *names))
        texts[f"{prefix}versions"] = _versions(_named(studies, *names))
    pages = {
        ROOT / page: markdown.fill((ROOT / page).read_text("utf-8"), texts.__getitem__)
        for page in PAGES
    }
    return pages | _figures(studies["full"])


def _named(studies: Studies, *names: str) -> Studies:
    """By their columns' headings."""
    return {f"`{name}`": studies[name] for name in names}


def _present(full: Results, short: Results) -> dict[str, str]:
    long, quick = ({_CODES[k]: own for k, own in apart(each).items()} for each in (full, short))
    both = {f"full size, {code}": own for code, own in long.items()}
    both |= {f"short, {code}": own for code, own in quick.items()}
    return {
        "headlines": claim_tables.headlines(both),
        "overview": seed_tables.overview(long),
        "claims": claim_tables.claims(long),
        "predictions": predictions.tabled(predictions.of_full(*long.values())),
        "readings": claim_tables.changed_by_readings(long),
        "transitions": seed_tables.transitions(long),
        "replica": _replica(long[_CODES[CITED]]),
        "short": claim_tables.verdicts(quick),
        "short_overview": seed_tables.overview(quick),
        "short_predictions": predictions.tabled(predictions.of_short(*quick.values())),
    }


def _earlier(studies: Studies) -> dict[str, str]:
    earlier = _named(studies, *EARLIER)
    return {
        "earlier_headlines": claim_tables.headlines(earlier),
        "earlier_overview": seed_tables.overview(earlier),
        "earlier_claims": claim_tables.verdicts(earlier),
        "earlier_readings": claim_tables.changed_by_readings(_named(studies, "pool", "paper")),
        "earlier_transitions": seed_tables.transitions(earlier),
        "search_paper": seed_tables.search(studies["paper"]),
        "search_contrast": seed_tables.search(studies["contrast"]),
        "models": seed_tables.models({name: studies[name] for name in EARLIER}),
    }


def _versions(studies: Studies) -> str:
    alike: dict[str, list[str]] = {}
    for name, results in studies.items():
        alike.setdefault(", ".join(map(" ".join, results.versions.items())), []).append(name)
    return "\n".join(f"- {', '.join(names)}: {versions}" for versions, names in alike.items())


def _replica(cited: Results) -> str:
    met = claims_met_on_dev(cited)
    return (
        f"It is seed {met.index[0]}, which meets {met.iloc[0]} of the {len(OF_ONE_MODEL)}. "
        f"The other perfect seeds meet {span(met.iloc[1:], str)}."
    )


def _figures(full: Results) -> dict[Path, str]:
    with styled():
        gates = run_path(str(ROOT / "examples/gates.py"))["picture"]()
    made = {
        "gates": gates,
        "population": grids.population(full.tables["seeds"].replace({"setting": _CODES})),
        "figure3": gs.figure(3, "replica").figure,
        "figure4": gs.figure(4, RESULTS / "full", setting=CITED).figure,
    }
    return {ROOT / f"docs/figures/{name}.svg": export.to_svg(each) for name, each in made.items()}
