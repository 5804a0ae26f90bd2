"""A recording as plain files for Python, R and MATLAB, and its matrices for rsatoolbox."""

import io
import pickle
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io

from gatescope.analysis.representations.dissimilarity import Dissimilarities
from gatescope.analysis.representations.recording import Recording
from gatescope.errors import GatescopeError
from gatescope.files import check_format, read_json, write_atomically, write_json
from gatescope.models import Subject

FORMAT = "gatescope-activations/1"
MANIFEST, EVENTS = "activations.json", "events.tsv"
NUMPY, MATLAB = "activations.npz", "activations.mat"


def check_folder(folder: Path) -> None:
    """Refuse to replace any file but an earlier export's: a lab may have its own events.tsv."""
    if (folder / MANIFEST).exists():
        check_format(read_json(folder / MANIFEST), FORMAT, folder / MANIFEST)
    elif taken := [name for name in (MANIFEST, EVENTS, NUMPY, MATLAB) if (folder / name).exists()]:
        raise GatescopeError(f"{folder / taken[0]} is no earlier export's: use another folder")


def save_recording(recording: Recording, folder: Path, model: Subject, role: str) -> None:
    """Write the events, the arrays in two formats, and a manifest that names their source."""
    variables = _matlab_names(recording.sites)
    manifest = {
        "format": FORMAT,
        "task": model.task.describe(),
        "model": model.architecture.describe(),
        "data_seed": int(model.data_seed),
        "role": role,
        "tokens": [role.partition(".")[2]] if "." in role else list(model.task.fields),
        "axes": ["event", "unit", "token"],
        "sites": {name: list(values.shape) for name, values in recording.sites.items()},
    }
    write_json(folder / MANIFEST, manifest)
    write_atomically(folder / EVENTS, recording.events.to_csv(sep="\t", index=False, na_rep="n/a"))
    sites: dict[str, Any] = recording.sites
    np.savez(archive := io.BytesIO(), **sites)
    write_atomically(folder / NUMPY, archive.getvalue())
    scipy.io.savemat(archive := io.BytesIO(), {new: sites[old] for new, old in variables.items()})
    write_atomically(folder / MATLAB, archive.getvalue())


def save_dissimilarities(found: Dissimilarities, path: Path, replace: bool) -> None:
    if path.suffix != ".pkl":
        raise GatescopeError(f"rsatoolbox would not load {path}: end its name with .pkl")
    data = pickle.dumps(found.to_dict())
    if not replace and path.is_file() and path.read_bytes() != data:
        raise GatescopeError(
            f"{path} holds something else, which would be lost: name a new file, or give "
            "replace=True"
        )
    write_atomically(path, data)


def _matlab_names(sites: Iterable[str]) -> dict[str, str]:
    """The site of each variable, whose name must start with a letter and can hold no dot."""
    variables: dict[str, str] = {}
    for site in sites:
        name = re.sub(r"^(?![A-Za-z])", "x", re.sub(r"\W", "_", site, flags=re.ASCII))
        if variables.setdefault(name, site) != site:
            raise GatescopeError(
                f"MATLAB would call both {variables[name]} and {site} {name}: export them apart"
            )
    return variables
