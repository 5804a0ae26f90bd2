"""Checkpoint files: a run's whole state after an epoch, with the rows measured on the way there."""

import hashlib
import json
import re
from pathlib import Path
from typing import NamedTuple

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from gatescope.errors import GatescopeError
from gatescope.files import check_format
from gatescope.store.origin import Origin
from gatescope.store.tensor_files import open_tensors
from gatescope.training import Row, State

FORMAT = "gatescope-checkpoint/1"
TO_MEND = "delete that seed's status.json and curve.csv, and repeat the command that trained it"
WEIGHTS = "weights/"  # how their names begin
_GROUPS = ("weights", "first_moments", "second_moments")


class DamagedCheckpoint(GatescopeError):
    pass


class Checkpoint(NamedTuple):
    """`history` has the rows of its own epoch, after those of any whose checkpoint was not kept.

    `metadata` is that which its model's file would have. Version 0.1 left it empty.
    """

    state: State
    history: list[list[Row]]
    metadata: dict[str, str]


class Keeping(NamedTuple):
    """Which checkpoints last. One `found` in the folder may be the only copy of a model in use."""

    every: int
    found: frozenset[int]

    def lasts(self, epoch: int) -> bool:
        return epoch in self.found or not epoch % self.every

    def first_held(self, epoch: int) -> int:
        """The first epoch whose rows this one's checkpoint holds: the one after a lasting one."""
        return next((each for each in range(epoch, 0, -1) if self.lasts(each - 1)), 0)


def checkpoint_path(seed_folder: Path, epoch: int) -> Path:
    return seed_folder / "checkpoints" / f"epoch-{epoch:04}.safetensors"


def kept_epochs(seed_folder: Path) -> list[int]:
    paths = seed_folder.glob("checkpoints/epoch-[0-9][0-9][0-9][0-9].safetensors")
    return sorted(int(path.stem[-4:]) for path in paths)


def encode_checkpoint(checkpoint: Checkpoint) -> bytes:
    state, (*earlier, rows), about = checkpoint
    tensors = {
        f"{group}/{name}": tensor.contiguous()
        for group in _GROUPS
        for name, tensor in getattr(state, group).items()
    }
    entries = {"step": state.step, "rows": rows, "earlier": earlier, "names": list(state.weights)}
    log = json.dumps(entries | {"about": about})
    metadata = {"format": FORMAT, "log": log, "checksum": _checksum(tensors, log)}
    return safetensors.torch.save(tensors, metadata)


def encoded_weights(data: bytes) -> dict[str, Tensor]:
    tensors = safetensors.torch.load(data).items()
    return {n.removeprefix(WEIGHTS): each for n, each in tensors if n.startswith(WEIGHTS)}


def read_checkpoint(path: Path) -> Checkpoint:
    try:
        with open_tensors(path) as file:
            metadata = file.metadata() or {}
            tensors = {name: torch.tensor(file.get_tensor(name)) for name in list(file.keys())}
    # The last two come from a type of tensor that NumPy lacks, and no checkpoint has.
    except (safetensors.SafetensorError, OSError, TypeError, AttributeError) as error:
        raise DamagedCheckpoint(f"{path} is damaged ({error})") from None
    if re.fullmatch(r"gatescope-checkpoint/\d+", metadata.get("format", "")):
        check_format(metadata, FORMAT, path)  # a newer one is not damaged, and must not be replaced
    if metadata.get("format") != FORMAT or metadata.get("checksum") != _checksum(
        tensors, metadata.get("log", "")
    ):
        raise DamagedCheckpoint(f"{path} is damaged (its checksum differs)")
    log = json.loads(metadata["log"])
    groups = ({name: tensors[f"{group}/{name}"] for name in log["names"]} for group in _GROUPS)
    history = [*log.get("earlier", []), log["rows"]]
    return Checkpoint(State(log["step"], *groups), history, log.get("about", {}))


def saved_state(seed_folder: Path, epoch: int, origin: Origin) -> State:
    """Read an epoch's checkpoint, and refuse it if it is of another run."""
    try:
        state, _, about = read_checkpoint(path := checkpoint_path(seed_folder, epoch))
    except DamagedCheckpoint as error:
        raise DamagedCheckpoint(f"{error}: {TO_MEND}") from None
    origin.check(path, about, (epoch, state))
    return state


def _checksum(tensors: dict[str, Tensor], log: str) -> str:
    digest = hashlib.sha256(log.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name}{tuple(tensor.shape)}".encode() + tensor.numpy().tobytes())
    return digest.hexdigest()
