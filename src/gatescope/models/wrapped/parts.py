"""From the names that a user gives to the parts of her module, and a tap on each."""

import re
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from functools import partial
from typing import Any, NamedTuple

from torch import Tensor, nn

from gatescope.errors import GatescopeError
from gatescope.models.wrapped import stock
from gatescope.models.wrapped.borrowing import same_kind, submodules
from gatescope.models.wrapped.stock import Tap

OUTPUT = "output"


class Part(NamedTuple):
    """A submodule's output, or with `inner` and a `role`, a value inside one of PyTorch's own.

    With `units`, it is only that range of the output's last axis.
    """

    path: str
    module: nn.Module
    inner: str = ""
    role: str = OUTPUT
    units: slice | None = None

    @property
    def layer(self) -> str:
        return f"{self.path}.{self.inner}".rpartition(".")[0]


def inside(module: nn.Module) -> dict[str, Part]:
    """Every part of PyTorch's own modules within this one."""
    return {
        f"{where}.{inner}": Part(where, each, inner, role)
        for where, each in submodules(module).items()
        for inner, role in stock.roles(each).items()
    }


def named(root: nn.Module, name: str) -> dict[str, Part]:
    """The stock parts in a submodule, or else its output; or the one part that has this name."""
    known = inside(root)
    if module := _one(root, name):
        found = {part.module for part in inside(module[0]).values()}
        parts = {key: part for key, part in known.items() if part.module in found}
        if isinstance(module[0], stock.KINDS) and not parts:
            raise GatescopeError(
                f"{name} is bidirectional or has a forward of its own, so the gates inside it are "
                f'not known. If its whole output is the gate, name "{name}.{OUTPUT}"'
            )
        return parts or {name: Part(name, module[0])}
    if name in known:
        return {name: known[name]}
    ranged = re.fullmatch(r"(.+)\[(-?\d+)?:(-?\d+)?\]", name)
    if ranged and (module := _one(root, ranged[1])):
        units = slice(*(end and int(end) for end in ranged.groups()[1:]))
        return {name: Part(ranged[1], module[0], units=units)}
    path, _, last = name.rpartition(".")
    if last == OUTPUT and (module := _one(root, path)):
        return {name: Part(path, module[0])}
    if "[" in name and not ranged:
        raise GatescopeError(f"{name[:80]!r} is no submodule, nor a range such as qkv[64:128]")
    near = get_close_matches(name, _spellings(root) | known.keys(), 6, cutoff=0)
    raise GatescopeError(
        f"the module has no submodule {name[:80]!r}. The nearest names: {', '.join(near) or 'none'}"
    )


def _one(root: nn.Module, path: str) -> list[nn.Module]:
    """A list, since an empty container is false."""
    try:
        return [root.get_submodule(path)] if path else []
    except AttributeError:
        return [each for name, each in submodules(root).items() if name == path]


def _spellings(root: nn.Module) -> set[str]:
    """TransformerLens has shorter names for its hook points than their paths."""
    paths = {path.replace("._original_component", "") for path in submodules(root)}
    return {path for path in [*paths, *getattr(root, "hook_dict", ())] if _one(root, path)}


def install(parts: Mapping[str, Part], tap: Tap) -> None:
    """On a borrowed module. Unlike a hook, this also sees a direct call of `forward`."""
    for path, module in {part.path: part.module for part in parts.values() if part.inner}.items():
        vars(module)["forward"] = stock.opened(module, partial(stock.tap_within, tap, f"{path}."))
    for name, part in parts.items():
        if not part.inner:
            vars(part.module)["forward"] = _tapped(name, part.module.forward, tap, part.units)


def _tapped(
    name: str, forward: Callable[..., Any], tap: Tap, units: slice | None
) -> Callable[..., Any]:
    def tapped(*arguments: Any, **options: Any) -> Any:
        output = forward(*arguments, **options)
        several = isinstance(output, tuple | list) and len(output)
        value = output[0] if several else output
        if not (isinstance(value, Tensor) and value.is_floating_point()):
            raise GatescopeError(
                f"{name} gives {getattr(value, 'dtype', type(value).__name__)}: name a submodule "
                "that gives a tensor of floats, or a tuple that begins with one"
            )
        value = tap(name, value) if units is None else _tap_range(name, value, tap, units)
        return same_kind(output, [value, *output[1:]]) if several else value

    return tapped


def _tap_range(name: str, value: Tensor, tap: Tap, units: slice) -> Tensor:
    width = value.shape[-1]
    if not range(width)[units] or any(abs(end or 0) > width for end in (units.start, units.stop)):
        raise GatescopeError(
            f"{name} must be a range within 0:{width}, the last axis of that output"
        )
    result = value.clone()
    result[..., units] = tap(name, value[..., units])
    return result
