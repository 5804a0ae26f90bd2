"""Kinds of model by name: the package's own, or a class in a user's file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

import torch

from gatescope.errors import GatescopeError, naming
from gatescope.models.kinds.leaky_gate import LeakyGate
from gatescope.models.kinds.lstm import LSTM
from gatescope.models.kinds.pbwm import PBWMLike
from gatescope.models.kinds.ssm import SSM
from gatescope.models.kinds.transformer.architecture import Transformer
from gatescope.models.subject import Architecture
from gatescope.own_code import names_file, own_class
from gatescope.settings import check_choice, from_mapping

ARCHITECTURES: dict[str, type[Architecture]] = {
    each.kind: each for each in (Transformer, LSTM, SSM, PBWMLike, LeakyGate)
}


OwnModel = Architecture | str | None
"""How a user names a model of their own again: the very architecture, or FILE.py:CLASS."""


def refuse_bare_module(given: object) -> None:
    if isinstance(given, torch.nn.Module):
        raise GatescopeError(
            f"{type(given).__name__} is a bare torch.nn.Module, which knows neither its task nor "
            "its gates: train and save it yourself, and analyse gs.wrap(module, task)"
        )


def architecture_class(kind: Any, folder: Path | None = None) -> type[Architecture]:
    """Given a `folder` to look in, FILE.py:CLASS runs that file. Saved files give no folder."""
    refuse_bare_module(kind)
    if folder is None or not names_file(kind):
        check_choice("kind of model", kind, ARCHITECTURES)
        return ARCHITECTURES[kind]
    cls = own_class(kind, Architecture, "model", folder)
    if not isinstance(own := getattr(cls, "kind", None), str) or own in ARCHITECTURES:
        raise GatescopeError(f'{kind} needs a kind of its own: give its class kind = "my-model"')
    return cast(type[Architecture], cls)


def make_architecture(description: Mapping[str, Any], folder: Path | None = None) -> Architecture:
    """The inverse of `Architecture.describe`."""
    settings = dict(description)
    cls = architecture_class(kind := settings.pop("kind", Transformer.kind), folder)
    for key in settings:
        owners = [name for name, each in ARCHITECTURES.items() if key in each.__annotations__]
        if owners and kind not in owners and kind in ARCHITECTURES:
            raise GatescopeError(
                f"{key} is a setting of the model {' or '.join(owners)}, and means nothing for "
                f"{kind}: leave it out"
            )
    with naming(f"cannot make {kind}", TypeError):
        return from_mapping(cls, settings, "model")


def saved_architecture(saved: Mapping[str, Any], own: OwnModel = None) -> Architecture:
    """The architecture that a file describes. A user's own must be named again, as `own`."""
    if isinstance(own, Architecture):
        return own
    kind = saved.get("kind")
    if own is None and not (isinstance(kind, str) and kind in ARCHITECTURES):
        raise GatescopeError(
            f"its kind of model, {str(kind)[:80]!r}, is not one of gatescope's: name it again, "
            'with --model FILE.py:CLASS, or in Python model="FILE.py:CLASS"'
        )
    folder = Path() if own else None
    cls = architecture_class(own or kind, folder)
    if cls.kind != kind:
        raise GatescopeError(f"its model has kind {kind!r}, not {cls.kind!r}")
    known = {key: value for key, value in saved.items() if key in cls.__dataclass_fields__}
    return make_architecture({**known, "kind": own or kind}, folder)
