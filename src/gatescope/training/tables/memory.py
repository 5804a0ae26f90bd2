"""Allocate a workspace, and find the model's tensors inside it."""

import contextlib
import dataclasses
import mmap
from typing import Any, get_type_hints

import numpy as np
from numpy.typing import NDArray

from .columns import assign_columns
from .layout import Array, Matrix, Sizes, Workspace, padded

Shapes = dict[str, tuple[int, int]]

_FLAT = ("parameters", "d_parameters", "first_moments", "second_moments", "trainable")

_HUGE_PAGE = 2 << 20

FIELDS = get_type_hints(Workspace, include_extras=True)
RECORD = np.dtype(
    [
        (name, (np.int64, 2) if kind == Matrix else np.float64 if kind is float else np.int64)
        for name, kind in FIELDS.items()
    ]
)


def _parameter_shapes(s: Sizes) -> Shapes:
    model = padded(s.d_model)
    return {
        "writers": (s.embeddings + s.width, model),
        "readers": (model, s.columns),
        "w_v1": (model, s.width),
        "w_o1": (s.width, model),
        "unembed": (s.d_model + 1, padded(s.vocabulary)),
    }


def _scratch_shapes(s: Sizes) -> Shapes:
    model, length, rows = padded(s.d_model), padded(s.positions), padded(s.rows + 1)
    queries = s.heads * s.positions
    with_gradients = {
        "relative": (model + 1, s.logit_width),
        "head_logits": (s.width, s.logit_width),
        "projected": (s.embeddings + s.width, s.columns),
        "table": (rows, s.table_columns),
        "asked": (s.positions, s.width + padded(s.vocabulary)),
        "attention": (queries, length),
    }
    if s.by_patterns:
        with_gradients["values"] = length, s.heads * s.logit_width
        own = {"matches": (queries, s.heads * length), "d_matches": (queries, length)}
    else:
        with_gradients["z"] = length, s.width
        with_gradients["probe"] = with_gradients["mixed"] = queries, s.width
        own = {"z_t": (s.width, length), "d_value_through_t": (s.heads * s.logit_width, s.width)}
    return {
        **with_gradients,
        **{f"d_{name}": shape for name, shape in with_gradients.items()},
        "through_t": (s.columns, s.width),
        # The last pick may run past the last key.
        "affinity": (s.heads * (s.rows + 1), s.keys + 8),
        "d_scores": (s.heads * (s.rows + 1), s.keys + 8),
        "spare_t": (s.columns, max(model, s.keys, s.width)),
        "seen_t": (s.columns, length),
        "pattern": (s.heads * length, length),
        "d_pattern": (length, length),
        **own,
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
        matrices[name] = flat[start:end].reshape(rows, -1)[:, :columns]
        start += _floats(rows, columns)
    return matrices


def _row_addresses(matrix: Array) -> NDArray[np.int64]:
    return matrix.ctypes.data + matrix.strides[0] * np.arange(len(matrix), dtype=np.int64)


def _in_turn(first: NDArray[np.int64], second: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.stack([first, second], axis=1).ravel()


def _task_arrays(s: Sizes, allowed: NDArray[np.bool_]) -> dict[str, NDArray[np.int64]]:
    positions, tokens = np.nonzero(allowed)
    keys, reaches = assign_columns(allowed)
    arrays = {
        "row_of": np.where(allowed.ravel(), np.cumsum(allowed) - 1, -1),
        "row_position": np.append(positions, s.positions),
        "row_token": tokens,
        "row_key": keys,
        "row_reach": np.append(reaches, s.keys - 1),
        "diagonal": np.arange(padded(s.positions)),
        "last_logit": np.full(s.positions, s.vocabulary - 1),
    }
    return {name: np.ascontiguousarray(array, np.int64) for name, array in arrays.items()}


class Memory:
    """Owns every array whose address is in `record`, the `Workspace` that compiled code sees."""

    def __init__(self, s: Sizes, allowed: NDArray[np.bool_]) -> None:
        self._sizes = s
        shapes, scratch = _parameter_shapes(s), _scratch_shapes(s)
        ends = _count(shapes) * np.arange(1, len(_FLAT) + 1)
        *flat, rest = np.split(_allocate(required_bytes(s) // 4), ends)
        self._flat = dict(zip(_FLAT, flat, strict=True))
        gradients = _carve(self._flat["d_parameters"], shapes)
        self._matrices = {
            **_carve(self._flat["parameters"], shapes),
            **{f"d_{name}": matrix for name, matrix in gradients.items()},
            **_carve(rest, scratch),
        }

        length = padded(s.positions)
        arrays: dict[str, NDArray[Any]] = {**self._flat, **_task_arrays(s, allowed)}
        for name in ("sequence", "picks", "first_pick", "scored", "answers"):
            arrays[name] = np.zeros(length, np.int64)
        for name in ("scored_by_head", "scored_by_pair"):
            arrays[name] = np.zeros(2 * s.heads * length, np.int64)
        arrays["pick_masks"] = np.zeros(8 * length, np.float32)
        arrays["key_position"] = np.full(s.keys, np.inf, np.float32)
        arrays["key_position"][arrays["row_key"]] = arrays["row_position"][:-1]
        key_rows = np.full(s.keys, s.rows)
        key_rows[arrays["row_key"]] = np.arange(s.rows)

        lists = {name: _row_addresses(matrix) for name, matrix in self._matrices.items()}
        for d in ("", "d_"):
            lists[f"{d}through"] = lists[f"{d}projected"][s.embeddings :]
            lists[f"{d}key_table"] = lists[f"{d}table"][key_rows]
            # These are pointed anew for each sequence.
            for name in "seen", "scored_seen", "scored_z", "scored_pattern":
                lists[d + name] = np.zeros(length, np.int64)
        lists["seen_affinity"] = np.zeros(length, np.int64)
        if not s.by_patterns:
            lists["pair_weights"] = _in_turn(lists["attention"], lists["d_attention"])
            lists["pair_vectors"] = _in_turn(lists["d_mixed"], lists["probe"])
        for name in lists:  # for `layer1.of_head`
            if name.removeprefix("d_") in ("attention", "probe", "mixed", "matches"):
                lists[name] = np.append(lists[name], lists[name].reshape(-1, s.heads).T)
        self._kept_alive = lists, arrays

        values = {
            **{name: (0, 0) for name in FIELDS if FIELDS[name] == Matrix},  # the other route's
            **dataclasses.asdict(s),
            **{name: (rows.ctypes.data, 0) for name, rows in lists.items()},
            **{name: array.ctypes.data for name, array in arrays.items()},
            "scale": s.d_head**-0.5,
            "pivot": 0,
            "fallbacks": 0,
            "parameter_count": _count(shapes),
        }
        self.record = np.array([tuple(values[name] for name in FIELDS)], RECORD)[0]

    def tensors(self, flat_name: str) -> dict[str, Array]:
        """Views of one of the flat arrays, with the names and shapes of a model file."""
        s = self._sizes
        m = _carve(self._flat[flat_name], _parameter_shapes(s))

        def reader(matrix: Array, start: int) -> Array:
            block = matrix[: s.d_model, start : start + s.width]
            return block.reshape(s.d_model, s.heads, -1)[:, :, : s.d_head].transpose(1, 0, 2)

        def writer(matrix: Array) -> Array:
            return matrix.reshape(s.heads, s.head_width, -1)[:, : s.d_head, : s.d_model]

        embeddings = m["writers"][: s.vocabulary + s.positions, : s.d_model]
        return {
            "embed.W_E": embeddings[: s.vocabulary],
            "pos_embed.W_pos": embeddings[s.vocabulary :],
            "blocks.0.attn.W_Q": reader(m["readers"], 0),
            "blocks.0.attn.W_K": reader(m["readers"], s.key0),
            "blocks.0.attn.W_V": reader(m["readers"], s.value0),
            "blocks.0.attn.W_O": writer(m["writers"][s.embeddings :]),
            "blocks.1.attn.W_Q": reader(m["readers"], s.query1),
            "blocks.1.attn.W_K": reader(m["readers"], s.key1),
            "blocks.1.attn.W_V": reader(m["w_v1"], 0),
            "blocks.1.attn.W_O": writer(m["w_o1"]),
            "unembed.W_U": m["unembed"][: s.d_model, : s.vocabulary],
            "unembed.b_U": m["unembed"][s.d_model, : s.vocabulary],
        }
