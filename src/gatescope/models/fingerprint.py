"""A few logits of a user's model, by which its file knows the code that it was saved with."""

from dataclasses import replace

import numpy as np
import torch

from gatescope.errors import GatescopeError
from gatescope.models.subject import Subject
from gatescope.own_code import is_own

_SEQUENCES, _KEPT = 4, 32  # saved logits are of these, so they can never change
_TOLERANCE = 1e-3  # of the largest, since processors round differently


def fingerprint(model: Subject) -> list[float] | None:
    """None for one of gatescope's models, and for one that does not repeat itself."""
    if not (is_own(model) or is_own(model.architecture)):
        return None
    logits = _some_logits(model)
    return logits.round(6).tolist() if _agree(logits, _some_logits(model)) else None


def check_fingerprint(model: Subject, saved: list[float] | None) -> None:
    if saved is None or _agree(np.array(saved), _some_logits(model)):
        return
    if is_own(model.architecture):
        raise GatescopeError(
            f"it was made with other code for the model {model.architecture.kind}, whose weights "
            "now give other logits: restore the code, or train again in another folder"
        )
    raise GatescopeError(
        f"it was made with a model of your own, which is called {model.architecture.kind} but "
        "gives other logits than gatescope's: give its architecture again, in Python as model="
    )


def _some_logits(model: Subject) -> np.ndarray:
    as_saved = {name: w.detach().to("cpu", torch.float32) for name, w in model.weights.items()}
    tokens = torch.tensor(model.task.sample(_SEQUENCES).tokens).long()
    with torch.no_grad():
        logits = replace(model, weights=as_saved).run(tokens).logits.double().flatten().numpy()
    return logits[np.arange(1, _KEPT + 1) * (len(logits) - 1) // _KEPT]


def _agree(one: np.ndarray, other: np.ndarray) -> bool:
    room = 1e-5 + _TOLERANCE * np.abs(other[np.isfinite(other)]).max(initial=0)
    return one.shape == other.shape and np.allclose(one, other, 0, room, equal_nan=True)
