"""Allocate a workspace, and find the model's tensors inside it."""

import contextlib
import dataclasses
import mmap
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .lanes import LANES, padded
from .layout import FIELDS, RECORD, Array, Sizes

Shapes = dict[str, tuple[int, int]]

_FLAT = ("parameters", "d_parameters", "first_moments", "second_moments")

_HUGE_PAGE = 2 << 20


def _parameter_shapes(s: Sizes) -> Shapes:
    model = padded(s.d_model)
    return {
        "writers": (s.features + s.width, model),
        "readers": (model, s.columns),
        "w_v1": (model, s.width),
        "w_o1": (s.width, model),
        "unembed": (s.d_model + 1, padded(s.vocabulary)),
    }


def _scratch_shapes(s: Sizes) -> Shapes:
    model, features, queries = padded(s.d_model), padded(s.features), s.heads * s.positions
    kinds, logits = padded(min(s.vocabulary, s.positions)), padded(s.logit_width)
    with_gradients = {
        "relative": (model + 1, logits),
        "head_logits": (s.width, logits),
        "table": (s.features, s.table_columns),
        "through": (s.width, s.columns),
        "scores": (s.heads * features, features),
        "crossed": (padded(s.vocabulary), s.heads * s.span),
        "asked": (s.positions, s.width + padded(s.vocabulary)),
        "attention": (queries, s.span),
        "probe": (queries, s.probe_width),
        "mixed": (queries, s.probe_width),
        "z": (0 if s.by_patterns else s.span, s.width),
    }
    return {
        **with_gradients,
        **{f"d_{name}": shape for name, shape in with_gradients.items()},
        "through_t": (s.columns, s.width),
        "spare_t": (s.columns, max(model, features, s.width)),
        "seen_t": (s.columns, s.span),
        "kind_scores": (kinds, s.span),
        "kind_by_kind": (kinds, kinds),
        "pattern": (s.heads * s.span, s.span),
        "d_pattern": (s.span, s.span),
        "did_t": (s.probe_width, s.span),
    }


def _stride(columns: int) -> int:
    """Rows a large power of two apart would compete for a few sets of the processor's cache."""
    return columns + 16 if columns % 64 == 0 else columns


def _floats(rows: int, columns: int) -> int:
    """In whole cache lines."""
    return -(-rows * _stride(columns) // 16) * 16


def _count(shapes: Shapes) -> int:
    return sum(_floats(*shape) for shape in shapes.values())


def required_bytes(s: Sizes) -> int:
    """The size of a workspace, but for its short lists of indices."""
    return 4 * (len(_FLAT) * _count(_parameter_shapes(s)) + _count(_scratch_shapes(s)))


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


def _carve(flat: Array, shapes: Shapes) -> dict[str, Array]:
    matrices, start = {}, 0
    for name, (rows, columns) in shapes.items():
        end = start + rows * _stride(columns)
        matrices[name] = flat[start:end].reshape(rows, _stride(columns))[:, :columns]
        start += _floats(rows, columns)
    return matrices


def _row_addresses(matrix: Array) -> NDArray[np.int64]:
    return matrix.ctypes.data + matrix.strides[0] * np.arange(len(matrix), dtype=np.int64)


def _in_turn(first: NDArray[np.int64], second: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.stack([first, second], axis=1).ravel()


def _index_arrays(s: Sizes) -> dict[str, NDArray[np.int64]]:
    arrays = {
        "diagonal": np.arange(s.span),
        "last_logit": np.full(s.positions, s.vocabulary - 1),
        "kind_of": np.full(s.features, -1),
        **{
            name: np.zeros(s.span)
            for name in ("sequence", "kind_features", "kind_at", "scored", "answers")
        },
        **{f"scored_by_{name}": np.zeros(2 * s.heads * s.span) for name in ("head", "pair")},
    }
    return {name: array.astype(np.int64) for name, array in arrays.items()}


def _row_lists(s: Sizes, matrices: dict[str, Array]) -> dict[str, NDArray[np.int64]]:
    lists = {name: _row_addresses(matrix) for name, matrix in matrices.items()}
    for d in ("", "d_"):  # as `writers` goes on into W_O
        lists[f"{d}table"] = np.append(lists[f"{d}table"], lists[f"{d}through"])
    for name in FIELDS:  # these are pointed anew for each sequence
        if name.endswith("_rows") or name == "picked":
            lists[name] = np.zeros(2 * s.span, np.int64)
    lists["pair_weights"] = _in_turn(lists["attention"], lists["d_attention"])
    lists["pair_vectors"] = _in_turn(lists["d_mixed"], lists["probe"])
    for name in lists:  # for `layer1.of_head`
        if name.removeprefix("d_") in ("attention", "probe", "mixed"):
            lists[name] = np.append(lists[name], lists[name].reshape(-1, s.heads).T)
    return lists


class Memory:
    """Owns every array of a `Workspace`, which compiled code finds at `address`."""

    def __init__(self, s: Sizes) -> None:
        self._sizes = s
        shapes, scratch = _parameter_shapes(s), _scratch_shapes(s)
        ends = _count(shapes) * np.arange(1, len(_FLAT) + 1)
        self._everything = _allocate(required_bytes(s) // 4)
        *flat, rest = np.split(self._everything, ends)
        self._flat = dict(zip(_FLAT, flat, strict=True))
        gradients = _carve(self._flat["d_parameters"], shapes)
        matrices = {
            **_carve(self._flat["parameters"], shapes),
            **{f"d_{name}": matrix for name, matrix in gradients.items()},
            **_carve(rest, scratch),
        }

        arrays: dict[str, NDArray[Any]] = {**self._flat, **_index_arrays(s)}
        arrays["trained"] = self._trained = np.zeros(_count(shapes) // LANES, np.int64)
        lists = _row_lists(s, matrices)
        self._kept_alive = lists, arrays

        values = {
            **dataclasses.asdict(s),
            **dict.fromkeys(("pivot", "length", "count", "kinds", "trained_count"), 0),
            **{name: (rows.ctypes.data, 0, 0) for name, rows in lists.items()},
            **{name: array.ctypes.data for name, array in arrays.items()},
            "scale": s.d_head**-0.5,
        }
        self._record = np.array([tuple(values[name] for name in FIELDS)], RECORD)
        self.address = self._record.ctypes.data

    def reset(self, trained: Iterable[str]) -> None:
        """Zero everything, and say which tensors the optimiser updates.

        Padding and what lies beyond a reach are multiplied by zero, so may not keep an old NaN.
        """
        self._everything[:] = 0
        marks = self.tensors("d_parameters")
        for name in trained:
            marks[name][...] = 1
        starts = LANES * np.flatnonzero(self._flat["d_parameters"].reshape(-1, LANES).any(1))
        self._trained[: len(starts)], self._record["trained_count"] = starts, len(starts)
        self._flat["d_parameters"][:] = 0

    def tensors(self, flat_name: str) -> dict[str, Array]:
        """Views of one of the flat arrays, with the names and shapes of a model file."""
        s = self._sizes
        m = _carve(self._flat[flat_name], _parameter_shapes(s))

        def reader(matrix: Array, start: int) -> Array:
            block = matrix[: s.d_model, start : start + s.heads * s.head_width]
            return block.reshape(s.d_model, s.heads, -1)[:, :, : s.d_head].transpose(1, 0, 2)

        def writer(matrix: Array) -> Array:
            block = matrix[: s.heads * s.head_width, : s.d_model]
            return block.reshape(s.heads, s.head_width, -1)[:, : s.d_head]

        return {
            "embed.W_E": m["writers"][s.span : s.features, : s.d_model],
            "pos_embed.W_pos": m["writers"][: s.positions, : s.d_model],
            "blocks.0.attn.W_Q": reader(m["readers"], 0),
            "blocks.0.attn.W_K": reader(m["readers"], s.key0),
            "blocks.0.attn.W_V": reader(m["readers"], s.value0),
            "blocks.0.attn.W_O": writer(m["writers"][s.features :]),
            "blocks.1.attn.W_Q": reader(m["readers"], s.query1),
            "blocks.1.attn.W_K": reader(m["readers"], s.key1),
            "blocks.1.attn.W_V": reader(m["w_v1"], 0),
            "blocks.1.attn.W_O": writer(m["w_o1"]),
            "unembed.W_U": m["unembed"][: s.d_model, : s.vocabulary],
            "unembed.b_U": m["unembed"][s.d_model, : s.vocabulary],
        }
