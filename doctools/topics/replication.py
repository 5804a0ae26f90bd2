"""The tables and figures of the replication, from the committed results."""

from runpy import run_path

import gatescope as gs
from doctools import claim_tables, predictions, seed_tables
from doctools.claim_tables import Studies
from doctools.collect import RESULTS, ROOT, study_files
from doctools.seeds import CITED, CONTROL, apart
from doctools.topics import Drawn
from gatescope.findings.results import Results
from gatescope.reports.figures import grids
from gatescope.reports.figures.style import styled
from gatescope.store.results import read_results

EARLIER = "pool", "paper-pool", "paper", "contrast"
STUDIES = "full", "short", *EARLIER
PRESETS = [name for name in STUDIES if name not in study_files()]
_CODES = {CITED: "sinusoidal positions", CONTROL: "learned positions"}


def drawn() -> Drawn:
    studies = {name: read_results(RESULTS / name) for name in STUDIES}
    full, short = (_by_code(studies[name]) for name in ("full", "short"))
    named = {f"`{name}`": results for name, results in studies.items()}
    both = {f"full size, {code}": own for code, own in full.items()}
    quick = {f"short, {code}": own for code, own in short.items()}
    others = quick | {f"`{name}`": studies[name] for name in EARLIER}
    tests = {
        "full": predictions.of_full(*full.values()),
        "short": predictions.of_short(*short.values()),
    }
    with styled():
        gates = run_path(str(ROOT / "examples/gates.py"))["picture"]()
    return {
        "headlines": claim_tables.headlines(both | quick),
        "settings": seed_tables.settings(named),
        "claims": claim_tables.claims(full),
        "overview": seed_tables.overview(full),
        "transitions": seed_tables.transitions(full),
        "readings": claim_tables.changed_by_readings(full),
        "verdicts": claim_tables.verdicts(others),
        "predictions": predictions.of_studies(tests),
        "versions": _versions(named),
        "gates": gates,
        "population": grids.population(
            studies["full"].tables["seeds"].replace({"setting": _CODES})
        ),
        "figure3": gs.figure(3, "replica").figure,
        "figure4": gs.figure(4, RESULTS / "full", setting=CITED).figure,
    }


def _by_code(results: Results) -> Studies:
    return {_CODES[label]: own for label, own in apart(results).items()}


def _versions(studies: Studies) -> str:
    alike: dict[str, list[str]] = {}
    for name, results in studies.items():
        alike.setdefault(", ".join(map(" ".join, results.versions.items())), []).append(name)
    return "\n".join(f"- {', '.join(names)}: {versions}" for versions, names in alike.items())
