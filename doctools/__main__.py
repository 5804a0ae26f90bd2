"""`python -m doctools` redraws the docs. `--collect NAME DIR` first takes in a finished study."""

import argparse
from pathlib import Path

from doctools.collect import FITS, collect, study_files
from doctools.topics import drawn
from doctools.topics.replication import PRESETS
from gatescope.files import write_atomically

parser = argparse.ArgumentParser(prog="python -m doctools", description=__doc__)
parser.add_argument("--collect", nargs=2, metavar=("NAME", "DIR"), action="append", default=[])
for name, folder in parser.parse_args().collect:
    if name not in (known := [*PRESETS, *study_files(), *FITS]):
        parser.error(f"unknown study {name!r}: choose from {', '.join(known)}")
    collect(name, Path(folder))
for path, text in drawn().items():
    write_atomically(path, text)
