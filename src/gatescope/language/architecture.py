"""The sizes and settings of a pretrained decoder."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import ClassVar

from torch import Tensor

from gatescope.models import Site
from gatescope.models.kinds.transformer import sites
from gatescope.models.subject import Structure


@dataclass(frozen=True)
class Pretrained(Structure):
    """`scales` multiply each layer's scores. A `parallel` MLP reads its layer's input."""

    name: str
    layers: int
    heads: int
    d_model: int
    d_head: int
    context: int
    eps: float = field(repr=False)
    activation: Callable[[Tensor], Tensor] = field(repr=False)
    scales: tuple[float, ...] = field(repr=False)
    rms_norm: bool = field(default=False, repr=False)
    parallel: bool = field(default=False, repr=False)
    rotary_scale: float = field(default=1.0, repr=False)

    kind: ClassVar[str] = "language model"

    def layer_heads(self, layer: int) -> list[str]:
        return sites.layer_heads(layer, self.heads)

    def senders(self) -> dict[str, Site]:
        return sites.senders(self.layers, self.heads, mlps=True)

    def receivers(self) -> dict[str, Site]:
        return sites.receivers(self.layers, self.heads)
