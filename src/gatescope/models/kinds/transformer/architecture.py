"""A Transformer's settings and weights. `model.py` runs them."""

from __future__ import annotations

import math
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, ClassVar

import mpmath
import numpy as np
import torch

from gatescope.errors import GatescopeError
from gatescope.models.built_in import check_weight_count, token_axes
from gatescope.models.kinds.transformer.model import ACTIVATIONS, TransformerModel
from gatescope.models.subject import Architecture, Axes, Weights
from gatescope.settings import Checked, Within, defaults
from gatescope.tasks import Task

# What the fast paths and the explorer know. A new setting is refused by them all,
# unless it has its default or is added here.
_ANY_VALUE = "layers", "heads", "d_model", "d_head", "init_scale"
_KNOWN_VALUES = {("positions", "sinusoidal")}


@dataclass(frozen=True)
class Transformer(Checked, Architecture):
    """Causal attention layers: by default the paper's, with no MLP and no layer norm.

    `d_head` 0 means d_model // heads, and `d_mlp` 0 no MLPs. Weights start with deviation
    init_scale / sqrt(d_model).
    """

    layers: Annotated[int, Within(1, 64)] = 2
    heads: Annotated[int, Within(1, 64)] = 2
    d_model: Annotated[int, Within(1, 4096)] = 32
    d_head: Annotated[int, Within(0, 4096)] = 0
    positions: Annotated[str, ("learned", "sinusoidal", "rotary", "none")] = "learned"
    init_scale: Annotated[float, Within(0, above=True)] = 0.8
    _: KW_ONLY
    layer_norm: bool = False
    d_mlp: Annotated[int, Within(0, 16_384)] = 0
    activation: Annotated[str, ACTIVATIONS] = "gelu"
    attention_bias: bool = False
    start_token: bool = False

    kind: ClassVar[str] = "transformer"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.activation != Transformer.activation and not self.d_mlp:
            raise GatescopeError("activation is that of the MLPs, and there are none: give d_mlp")
        if not self.d_head:
            if self.heads > self.d_model:
                raise GatescopeError(f"{self.heads} heads do not fit in d_model {self.d_model}")
            object.__setattr__(self, "d_head", self.d_model // self.heads)
        if self.positions == "rotary" and self.d_head % 2:
            raise GatescopeError(
                f"rotary positions turn units in pairs: make d_head even, not {self.d_head}"
            )

    def shapes(self, task: Task) -> dict[str, tuple[int, ...]]:
        vocabulary, width = len(task.vocabulary), self.d_model
        shapes: dict[str, tuple[int, ...]] = {"embed.W_E": (vocabulary, width)}
        if self.positions in ("learned", "sinusoidal"):
            shapes["pos_embed.W_pos"] = (task.context, width)
        for layer in range(self.layers):
            for side in "QKV":
                shapes[f"blocks.{layer}.attn.W_{side}"] = (self.heads, width, self.d_head)
            shapes[f"blocks.{layer}.attn.W_O"] = (self.heads, self.d_head, width)
        shapes |= {"unembed.W_U": (width, vocabulary), "unembed.b_U": (vocabulary,)}
        return shapes | self._added_shapes()

    def _added_shapes(self) -> dict[str, tuple[int, ...]]:
        """The options' weights. They come last, so a seed draws the same others with any."""
        width, hidden, blocks = self.d_model, self.d_mlp, range(self.layers)
        shapes = self._bias_shapes() if self.attention_bias else {}
        shapes |= self.norm_shapes()
        for mlp in (f"blocks.{layer}.mlp" for layer in blocks if hidden):
            shapes |= {f"{mlp}.W_in": (width, hidden), f"{mlp}.b_in": (hidden,)}
            shapes |= {f"{mlp}.W_out": (hidden, width), f"{mlp}.b_out": (width,)}
        return shapes | ({"embed.W_start": (width,)} if self.start_token else {})

    def norm_shapes(self) -> dict[str, tuple[int, ...]]:
        in_block = ["ln1", "ln2"] if self.d_mlp else ["ln1"]
        norms = [f"blocks.{layer}.{norm}" for layer in range(self.layers) for norm in in_block]
        names = [f"{norm}.{part}" for norm in [*norms, "ln_final"] for part in "wb"]
        return dict.fromkeys(names, (self.d_model,)) if self.layer_norm else {}

    def optional_shapes(self) -> dict[str, tuple[int, ...]]:
        """A model file may hold attention biases that were not trained here."""
        return {} if self.attention_bias else self._bias_shapes()

    def _bias_shapes(self) -> dict[str, tuple[int, ...]]:
        sides = {**dict.fromkeys("QKV", (self.heads, self.d_head)), "O": (self.d_model,)}
        blocks = range(self.layers)
        return {f"blocks.{layer}.attn.b_{side}": sides[side] for layer in blocks for side in sides}

    def axes(self, task: Task) -> Axes:
        placed = {"pos_embed.W_pos": (range(task.context), None)}
        return {**token_axes(task.vocabulary, "embed.W_E"), **placed}

    def check_fits(self, task: Task) -> None:
        check_weight_count(self.shapes(task))

    def initial_weights(self, task: Task, rng: np.random.Generator) -> Weights:
        deviation = self.init_scale / math.sqrt(self.d_model)
        drawn = {name: rng.normal(0, deviation, shape) for name, shape in self.shapes(task).items()}
        for name in "unembed.b_U", *self._added_shapes():
            if ".W_" not in name:  # a bias, or a norm's gain
                drawn[name][:] = name.endswith(".w")
        if self.positions == "sinusoidal":
            # Scaled to the size of the other weights, so that they don't drown the tokens.
            waves = sinusoids(task.context, self.d_model)
            drawn["pos_embed.W_pos"] = waves * math.sqrt(2) * deviation
        return {name: torch.tensor(array, dtype=torch.float32) for name, array in drawn.items()}

    def unlike_plain(self) -> str | None:
        if type(self).build is not Transformer.build:
            return f"{type(self).__name__} builds a model of its own"
        return self.first_option()

    def first_option(self) -> str | None:
        """A setting that the paper's model does not compute."""
        for name, default in defaults(Transformer).items():
            value = getattr(self, name)
            if not (name in _ANY_VALUE or value == default or (name, value) in _KNOWN_VALUES):
                return f"the model has {name} = {value!r}"
        return None

    def frozen(self) -> frozenset[str]:
        return frozenset(["pos_embed.W_pos"] if self.positions == "sinusoidal" else [])

    def build(self, task: Task, weights: Weights) -> TransformerModel:
        return TransformerModel(self, task, weights)


def sinusoids(positions: int, width: int) -> np.ndarray:
    """The position code of Vaswani et al. 2017.

    NumPy's sines differ between processors in the last bit. So each position is the one before,
    turned by angles whose sines are found in software.
    """
    with mpmath.workdps(30):
        angles = [mpmath.mpf(10_000) ** (mpmath.mpf(-i) / width) for i in range(0, width, 2)]
        cos, sin = np.array([mpmath.cos_sin(angle) for angle in angles], float).T
    waves = np.empty((positions, len(angles), 2))
    sines, cosines = np.zeros(len(angles)), np.ones(len(angles))
    for wave in waves:
        wave[:, 0], wave[:, 1] = sines, cosines
        sines, cosines = sines * cos + cosines * sin, cosines * cos - sines * sin
    return waves.reshape(positions, -1)[:, :width]
