"""The shipped models' subspaces, from what `gatescope subspace NAME --json` printed."""

import gzip
import json
from collections.abc import Iterator

import pandas as pd

from doctools import markdown
from doctools.collect import RESULTS
from doctools.topics import Drawn


def drawn() -> Drawn:
    header = ["model", "variable", "directions", "accuracy", "ceiling", "random", "untrained"]
    return {"summary": markdown.table(header, [*_rows("reference"), *_rows("replica")])}


def _rows(model: str) -> Iterator[list[str]]:
    saved = json.loads(gzip.decompress((RESULTS / f"subspace/{model}.json.gz").read_bytes()))
    for row in pd.DataFrame(saved["summary"]).itertuples():
        controls = map(markdown.percent, (row.ceiling, row.random, row.untrained))
        yield [
            f"`{model}`",
            row.variable,
            f"{row.dimension:.0f}",
            markdown.percents(row),
            *controls,
        ]
