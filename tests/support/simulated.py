"""People's trials with known costs, and a scorer in plain loops to check the package's against."""

import random
from collections import defaultdict
from statistics import mean

import numpy as np

HEADER = ["participant", "block", "trial_type", "match", "correct", "rt"]
# Trutti et al. 2025 (eLife 97874): seconds on same and different trials, by type and switch.
SECONDS = {
    ("reference", False): (0.751, 0.957),
    ("reference", True): (0.807, 1.012),
    ("comparison", False): (0.776, 0.861),
    ("comparison", True): (0.760, 0.896),
}
PUBLISHED = {"opening": 55.5, "closing": 9.5, "updating": 35.5, "substitution": 121}


def simulate(people=3, blocks=2, trials=60, noise=0.0, seed=0):
    """Rows as dicts. Errors and a block's first trial are slow, so that using them would show."""
    rng, rows = random.Random(seed), []
    for person in range(people):
        for block in range(1, blocks + 1):
            before = None
            for trial in range(1, trials + 1):
                kind = rng.choice(["reference", "comparison"])
                different, correct = rng.random() < 0.6, rng.random() < 0.9
                rt = SECONDS[kind, kind != before][different] + 0.04 * person
                rt += (before is None) + 0.5 * (not correct) + noise * rng.expovariate(1)
                rows.append(
                    {
                        "participant": f"p{person + 1:02}",
                        "block": block,
                        "trial": trial,
                        "trial_type": kind,
                        "match": "different" if different else "same",
                        "correct": int(correct),
                        "rt": round(rt, 3),
                        "register": rng.choice(["top", "bottom"]),
                    }
                )
                before = kind
    return rows


def as_text(rows, header=HEADER, mark=","):
    lines = [header, *([row.get(name, "") for name in header] for row in rows)]
    return "".join(mark.join(map(str, line)) + "\n" for line in lines)


def _in_cells(rows, value, registers):
    """Each trial's value, and the cells that it is in. The main cell is first."""
    for before, row in zip(rows, rows[1:], strict=False):  # noqa: RUF007
        if before["block"] != row["block"] or (x := value(row, before)) is None:
            continue
        switches = {
            row["trial_type"]: row["trial_type"] != before["trial_type"],
            "register": row["register"] != before["register"] if registers else None,
            "response": row["match"] != before["match"] if before["match"] else None,
        }
        yield x, [(kind, switch, row["match"]) for kind, switch in switches.items()]


def _contrasts(effects):
    def both(kind, switch):
        return (effects[kind, switch, "same"] + effects[kind, switch, "different"]) / 2

    def mismatch(kind):
        return effects[kind, False, "different"] - effects[kind, False, "same"]

    switches = [kind for kind in ("register", "response") if (kind, True, "same") in effects]
    return {
        "opening": both("reference", True) - both("reference", False),
        "closing": both("comparison", True) - both("comparison", False),
        "updating": both("reference", False) - both("comparison", False),
        "substitution": mismatch("reference") - mismatch("comparison"),
    } | {f"{kind}_switch": both(kind, True) - both(kind, False) for kind in switches}


def plain_costs(rows, value, registers=False):
    """One person's costs, by least squares. `value(row, before)` is None for a trial left out."""
    values, cells = zip(*_in_cells(rows, value, registers), strict=True)
    names = list(dict.fromkeys(cell for own in cells for cell in own))
    columns = np.array([[name in own for name in names] for own in cells], dtype=float)
    effects = np.linalg.lstsq(columns, np.array(values, dtype=float), 1e-8)[0]
    return _contrasts(dict(zip(names, effects, strict=True)))


def unadjusted_costs(rows, value):
    """One person's four costs, from the means of the main cells."""
    values = defaultdict(list)
    for x, cells in _in_cells(rows, value, False):
        values[cells[0]].append(x)
    return _contrasts({cell: mean(each) for cell, each in values.items()})
