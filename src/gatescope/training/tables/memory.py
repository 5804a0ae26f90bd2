"""Allocate a workspace, and find the model's tensors inside it."""

import contextlib
import itertools
import math
import mmap
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .lanes import LANES, padded
from .layout import FIELDS, RECORD, Array, Sizes

Shapes = dict[str, tuple[int, int]]
Places = NDArray[np.int64]

_FLAT = ("parameters", "d_parameters", "first_moments", "second_moments")
_PAIRED = {"seen": "table", "d_seen": "d_table", "by_key": "scores", "d_by_key": "d_scores"}

_HUGE_PAGE = 2 << 20
_NO_TWINS = -(2**62)  # still negative after `matrices.at` has moved it


def _parameter_shapes(s: Sizes) -> Shapes:
    return {
        "embeddings": (s.features, s.d_model),
        "w_o0": (s.width, s.d_model),
        "readers": (s.d_model, s.columns),
        "w_v1": (s.d_model, s.width),
        "w_o1": (s.width, s.d_model),
        "unembed": (s.bias + 1, s.vocabulary),
    }


def _scratch_shapes(s: Sizes) -> Shapes:
    queries = s.heads * s.positions
    with_gradients = {
        "relative": (s.bias + 1, s.logit_width),
        "head_logits": (s.width, s.logit_width),
        "table": (s.features, s.table_columns),
        "through": (s.width, s.columns),
        "scores": (s.features, s.heads * s.feature_width),
        "picked": (s.positions, s.probe_width),
        "asked": (s.positions, s.outputs + s.width),
        "z": (s.span, s.width),
    }
    return {
        **with_gradients,
        **{f"d_{name}": shape for name, shape in with_gradients.items()},
        "attention": (2 * queries, s.span),
        "d_mixed": (2 * queries, s.probe_width),
        "mixed": (queries, s.probe_width),
        "d_probe": (queries, s.probe_width),
        "head_logits_t": (s.logit_width, s.width),
        "through_t": (s.columns, s.width),
        "spare_t": (s.columns, max(s.d_model, s.features)),
        "seen_t": (s.columns, s.span),
        "by_token": (s.vocabulary, s.span),
        "pattern": (s.span, s.heads * s.span),
        "d_pattern": (s.span, s.span),
        "did_t": (s.probe_width, s.span),
    }


def _height(rows: int) -> int:
    """Whole blocks, and a row more: panels a power of two apart would compete for the cache."""
    return padded(rows) + 1


def _starts(shapes: Shapes) -> list[int]:
    """Where each matrix starts when they are laid end to end, and where the last one ends."""
    sizes = (_height(rows) * padded(columns) for rows, columns in shapes.values())
    return [0, *itertools.accumulate(sizes)]


def scratch_bytes(s: Sizes) -> int:
    """The size of a workspace, but for its lists of indices. It compiles and allocates nothing."""
    return 4 * (len(_FLAT) * _starts(_parameter_shapes(s))[-1] + _starts(_scratch_shapes(s))[-1])


def _allocate(count: int) -> Array:
    """Zeros, on huge pages if possible: small ones spread the tables unevenly over the cache."""
    pages = -(-4 * count // _HUGE_PAGE) + 1
    if not hasattr(mmap, "MADV_HUGEPAGE"):
        spare = np.zeros(pages * _HUGE_PAGE // 4, np.float32)
    else:
        region = mmap.mmap(-1, pages * _HUGE_PAGE, flags=mmap.MAP_PRIVATE)
        with contextlib.suppress(OSError):
            region.madvise(mmap.MADV_HUGEPAGE)
        spare = np.frombuffer(region, np.float32)
    return spare[-spare.ctypes.data % _HUGE_PAGE // 4 :][:count]


def _matrices(flat: Array, shapes: Shapes, prefix: str = "") -> dict[str, tuple[int, int, int]]:
    """As compiled code sees them: see `matrices.py`."""
    return {
        prefix + name: (flat[start:].ctypes.data, _height(rows), _NO_TWINS)
        for (name, (rows, _)), start in zip(shapes.items(), _starts(shapes), strict=False)
    }


def _tensor_places(s: Sizes) -> dict[str, Places]:
    """Where each weight is among the parameters, with the names and shapes of a model file."""
    shapes, m = _parameter_shapes(s), {}
    for (name, (rows, columns)), start in zip(shapes.items(), _starts(shapes), strict=False):
        panel, lane = np.divmod(np.arange(columns), LANES)
        m[name] = start + (panel * _height(rows) + np.arange(rows)[:, None]) * LANES + lane

    def reader(matrix: Places, start: int) -> Places:
        block = matrix[:, start : start + s.heads * s.head_width]
        return block.reshape(s.d_model, s.heads, -1)[:, :, : s.d_head].transpose(1, 0, 2)

    def writer(matrix: Places) -> Places:
        return matrix[: s.heads * s.head_width].reshape(s.heads, s.head_width, -1)[:, : s.d_head]

    places = {
        "embed.W_E": m["embeddings"][s.span :],
        "pos_embed.W_pos": m["embeddings"][: s.positions],
        "blocks.0.attn.W_Q": reader(m["readers"], 0),
        "blocks.0.attn.W_K": reader(m["readers"], s.key0),
        "blocks.0.attn.W_V": reader(m["readers"], s.value0),
        "blocks.0.attn.W_O": writer(m["w_o0"]),
        "blocks.1.attn.W_Q": reader(m["readers"], s.query1),
        "blocks.1.attn.W_K": reader(m["readers"], s.key1),
        "blocks.1.attn.W_V": reader(m["w_v1"], 0),
        "blocks.1.attn.W_O": writer(m["w_o1"]),
        "unembed.W_U": m["unembed"][: s.d_model],
        "unembed.b_U": m["unembed"][-1],
    }
    return {name: each.copy() for name, each in places.items()}


def _index_arrays(s: Sizes) -> dict[str, Places]:
    """A list of reaches is the second half of its array: see `products.first_row`."""
    counting = np.arange(max(s.span, s.d_model), dtype=np.int64)  # it also lists rows to copy
    return {
        "diagonal": np.append(counting[::-1], counting)[len(counting) :],
        "scored": np.zeros(2 * s.span, np.int64)[s.span :],
        "last_logit": np.full(s.span, s.vocabulary - 1, np.int64),
        **{name: np.zeros(s.span, np.int64) for name in ("sequence", "to_token", "answers")},
        **{name: np.zeros(s.vocabulary, np.int64) for name in ("groups", "group_used")},
    }


class Memory:
    """Owns every array of a `Workspace`, which compiled code finds at `address`.

    `state` is the weights and both moments, each a flat array. `places` finds the tensors in them.
    """

    def __init__(self, s: Sizes) -> None:
        shapes = _parameter_shapes(s)
        count = _starts(shapes)[-1]
        self._everything = _allocate(scratch_bytes(s) // 4)
        *flat, rest = np.split(self._everything, count * np.arange(1, len(_FLAT) + 1))
        weights, gradients, *moments = flat
        self.state, self.places = (weights, *moments), _tensor_places(s)
        matrices = {
            **_matrices(weights, shapes),
            **_matrices(gradients, shapes, "d_"),
            **_matrices(rest, _scratch_shapes(s)),
        }
        for name, above in ("d_attention", "attention"), ("probe", "d_mixed"):
            address, height, twins = matrices[above]
            matrices[name] = address + 4 * LANES * s.heads * s.positions, height, twins

        self._arrays: dict[str, NDArray[Any]] = dict(zip(_FLAT, flat, strict=True))
        self._arrays |= {"trained": np.zeros(count // LANES, np.int64), **_index_arrays(s)}
        for name, plain in _PAIRED.items():
            address, height, _ = matrices[plain]
            matrices[name] = address, height, self._arrays["to_token"].ctypes.data
        values = {
            **vars(s),
            **dict.fromkeys(("pivot", "length", "count", "group_count", "trained_count"), 0),
            **matrices,
            **{name: array.ctypes.data for name, array in self._arrays.items()},
            "scale": 1 / math.sqrt(s.d_head),
        }
        self._record = np.array([tuple(values[name] for name in FIELDS)], RECORD)
        self.address = self._record.ctypes.data

    def reset(self, frozen: Mapping[str, NDArray[np.bool_]]) -> Places:
        """Zero everything, and have the optimiser pass over the `frozen` entries of the tensors.

        It updates whole vectors, which two narrow heads share: this gives the frozen entries that
        it still reaches. Padding and what lies beyond a reach are multiplied by zero, so may not
        keep an old NaN.
        """
        self._everything[:] = 0
        marks, held = np.zeros(len(self._arrays["trained"]), bool), np.zeros(0, np.int64)
        for name, places in self.places.items():
            if name in frozen:
                held, places = np.append(held, places[frozen[name]]), places[~frozen[name]]
            marks[places // LANES] = True
        starts = LANES * np.flatnonzero(marks)
        self._arrays["trained"][: len(starts)], self._record["trained_count"] = starts, len(starts)
        return held[marks[held // LANES]]
