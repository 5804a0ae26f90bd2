"""No product of ours is taken at the user's lower precision, and her settings stay as they were."""

import os
import traceback

import numpy as np
import pytest
import torch
from language_models import tiny
from options import ALL, TASK, shaken
from torch.utils._python_dispatch import TorchDispatchMode
from wrappable import recurrent

import gatescope as gs
from gatescope.models.devices import exact_products
from gatescope.store.fingerprint import answer_logits

KINDS = torch.backends, torch.backends.cuda.matmul, torch.backends.mkldnn.matmul
PLAIN, ORDINARY = shaken(), shaken(**ALL)
PAIRS = TASK.sample(4).edit("stored.register")
TEXT = "store Reg0 Sym2 diff store Reg1 Sym0 diff ignore Reg1 Sym0"


@pytest.fixture(autouse=True)
def usual_precision_afterwards():
    yield
    torch.set_float32_matmul_precision("highest")
    for kind in KINDS:
        kind.fp32_precision = "none"


class RoundedProducts(TorchDispatchMode):
    """Notes where a product would be rounded, on a processor that has a faster, coarser one."""

    def __init__(self):
        super().__init__()
        self.places = set()

    def __torch_dispatch__(self, operation, types, given=(), options=None):
        is_product = operation.overloadpacket.__name__.endswith(("mm", "mv", "attention_for_cpu"))
        if is_product and KINDS[2].fp32_precision != "ieee" and given[0].dtype == torch.float32:
            ours = (x for x in traceback.extract_stack() if f"gatescope{os.sep}" in x.filename)
            self.places.add(" > ".join(each.name for each in ours))
        return operation(*given, **options or {})


def fresh(architecture):
    return architecture.build(TASK, architecture.initial_weights(TASK, np.random.default_rng(0)))


QUICK = {
    "run": lambda: PLAIN.run(torch.tensor(PAIRS.clean.tokens).long()),
    "from_lens": lambda: gs.from_lens(gs.to_lens(PLAIN)),
    "language_model": lambda: gs.audit(tiny(), count=1),
    "wrap": lambda: gs.wrap(recurrent(), TASK).activity(torch.tensor(PAIRS.clean.tokens)),
    "check_subject": lambda: gs.check_subject(PLAIN),
    "fingerprint": lambda: answer_logits(ORDINARY),
    "patch": lambda: gs.patch(PLAIN, PAIRS, "L0", "L1.k"),
    "steer": lambda: gs.steer(ORDINARY, PAIRS, np.ones(6), "L1H0.k"),
    "activations": lambda: gs.activations(PLAIN, sites=["L0", "L1.k", "L1.attention"], count=2),
    "score_parts": lambda: gs.score_parts(PLAIN, TEXT),
}
SLOW = {
    "audit": lambda: gs.audit(ORDINARY, count=4),
    "train": lambda: gs.train(TASK, epochs=1, sequences=8, engine="autograd", workers=1),
    "generalise": lambda: gs.generalise(PLAIN, count=4),
    "mechanism": lambda: gs.mechanism("reference", count=12),
    "subspace": lambda: gs.subspace(
        gs.constructed("gating", TASK), count=12, dimensions=1, steps=1
    ),
    "recurrent": lambda: [
        gs.activations(fresh(each()), count=1) for each in (gs.LSTM, gs.SSM, gs.PBWMLike)
    ],
    "compare": lambda: gs.compare([fresh(gs.LSTM()), fresh(gs.PBWMLike()), PLAIN]),
    "lesion": lambda: gs.lesion(PLAIN, count=4),
    "rank_heads": lambda: gs.rank_heads(
        model := tiny(), model.pairs("Cy met", "Cy to", (" Ann", " Bob"))
    ),
    "costs": lambda: gs.costs(PLAIN, count=12),
    "figure": lambda: gs.figure(3, "reference"),
}


@pytest.mark.parametrize(
    "name", [*QUICK, *(pytest.param(name, marks=pytest.mark.full) for name in SLOW)]
)
def test_no_product_is_rounded(name):
    torch.set_float32_matmul_precision("high")
    with RoundedProducts() as watch:
        (QUICK | SLOW)[name]()
        assert not watch.places
        torch.eye(2) @ torch.eye(2)
    assert watch.places and torch.get_float32_matmul_precision() == "high"


@pytest.mark.parametrize("kind", KINDS, ids=["all", "cuda", "cpu"])
def test_a_precision_set_for_one_backend_is_put_back_even_after_an_error(kind):
    kind.fp32_precision = "tf32"
    before = [each.fp32_precision for each in KINDS]
    with pytest.raises(ZeroDivisionError), exact_products():
        assert [each.fp32_precision for each in KINDS[1:]] == ["ieee", "ieee"]
        raise ZeroDivisionError
    assert [each.fp32_precision for each in KINDS] == before
    kind.fp32_precision = "none"
    assert {each.fp32_precision for each in KINDS} == {"none"}


def test_autocast_around_a_call_changes_no_result():
    expected = gs.patch(ORDINARY, PAIRS, "L0", "L1.k")
    with torch.autocast("cpu"):
        assert gs.patch(ORDINARY, PAIRS, "L0", "L1.k").equals(expected)
        assert torch.is_autocast_enabled("cpu")
