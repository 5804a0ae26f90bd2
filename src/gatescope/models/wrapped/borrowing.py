"""Runs a user's module on copies of its tensors, and hands it back as it was."""

from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import is_dataclass
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils import checkpoint

from gatescope.models.devices import exact_products, is_inexact, widened, without_cudnn
from gatescope.models.subject import Weights

_STORES = "_parameters", "_buffers"
_MUTABLE = dict, OrderedDict, defaultdict, list, deque, set


def submodules(root: nn.Module) -> dict[str, nn.Module]:
    """Each module once, by its path. Those kept in a plain list or dict are found too."""
    found, seen = {"": root}, {id(root)}

    def enter(prefix: str, module: nn.Module) -> None:
        for name, child in _children(module):
            if isinstance(child, nn.Module) and id(child) not in seen:
                seen.add(id(child))
                found[inner := _joined(prefix, name)] = child
                enter(inner, child)

    enter("", root)
    return found


def same_kind(sequence: Any, items: Iterable[Any]) -> Any:
    """The items in a list, tuple or named tuple of the sequence's class."""
    return getattr(sequence, "_make", type(sequence))(items)


class Network:
    """A module as it was: the contents of its containers, and a name for each of its tensors.

    The containers are each submodule's attributes, and every list or dict that those lead to. A
    run gets them refilled in place, so a hook, pruning or layer that is added later is not in it.
    """

    def __init__(self, module: nn.Module) -> None:
        self.module, self.modules = module, submodules(module)
        reached = list(_containers(self.modules))
        self._contents = [(each, each.copy()) for _, each in reached if type(each) in _MUTABLE]
        self._names: dict[Tensor, str] = {}
        for path, container in reached:
            for key, value in _items(container):
                if isinstance(value, Tensor):
                    self._names.setdefault(value, _joined(path, key))
        self._slots = [
            (container, key, value)
            for container, contents in self._contents
            for key, value in _items(contents)
            if _is_lent(key, value)
        ]
        self.parameters = [n for each, n in self._names.items() if isinstance(each, nn.Parameter)]
        # Masks and counters are no weights: a change of precision must leave them alone.
        self._constants = {
            n: each.clone() for each, n in self._names.items() if not is_inexact(each)
        }

    def weights(self) -> Weights:
        """Copies of its real and complex tensors, in float32 at least, on the CPU or a CUDA GPU."""
        device = next((each.device for each in self._names if each.is_cuda), torch.device("cpu"))
        copies = {
            name: widened(each.detach().to(device, copy=True))
            for each, name in self._names.items()
            if name not in self._constants
        }
        return copies or {"": torch.zeros(0)}  # a subject's weights tell its device

    def fresh_weights(self, like: Weights) -> Weights:
        """Weights as each submodule draws its own. A learnt one that none draws is NaN."""
        learnt = {*self.parameters, *(n for each, n in self._names.items() if each.requires_grad)}
        blank = {
            name: each.detach().cpu() * (torch.nan if name in learnt else 1)
            for name, each in like.items()
        }
        with self.borrowed(blank), torch.no_grad():
            torch.default_generator.manual_seed(0)
            for module in self.modules.values():
                for key, original in module._parameters.items():
                    if original is not None and key.endswith("_orig"):  # as pruning renames one
                        vars(module)[key.removesuffix("_orig")] = original.data
            for module in reversed(self.modules.values()):  # a parent has the last word
                for name in "reset_parameters", "_reset_parameters":
                    if callable(getattr(type(module), name, None)):
                        getattr(module, name)()
            drawn = Network(self.module).weights()
        return {name: drawn.get(name, each) for name, each in blank.items()}

    @contextmanager
    def borrowed(self, weights: Mapping[str, Tensor]) -> Iterator[None]:
        """Within, the module has copies of these weights and no dropout, and it may be altered.

        A deep copy would not do: a closure in it would still call the original. Nor would
        torch.func.functional_call, which fails to restore a module that has two names.
        """
        device = next(iter(weights.values())).device
        tensors = {
            n: each.to(device, copy=True) for n, each in {**self._constants, **weights}.items()
        }
        for name in self.parameters:
            if not tensors[name].requires_grad:
                tensors[name] = nn.Parameter(tensors[name], requires_grad=False)
        before = [(container, container.copy()) for container, _ in self._contents]
        try:
            _refill(self._contents)
            for container, key, value in self._slots:
                container[key] = self._lent(value, tensors, device)
            for module in self.modules.values():
                vars(module).update(training=False, _compiled_call_impl=None)
            with _plainly(device):
                yield
        finally:
            _refill(before)

    def _lent(self, value: Any, tensors: Weights, device: torch.device) -> Any:
        """What stands in for a value during a run."""
        if isinstance(value, Tensor):
            return tensors[self._names[value]]
        if isinstance(value, tuple):
            lent = (self._lent(x, tensors, device) if _is_lent(None, x) else x for x in value)
            return same_kind(value, lent)
        if isinstance(value, torch.dtype):
            return widened(torch.empty(0, dtype=value)).dtype
        return value.copy() if isinstance(value, np.ndarray) else type(value)(device)


def _is_lent(key: object, value: object) -> bool:
    if isinstance(value, tuple):
        return any(_is_lent(None, each) for each in value)
    names_device = key == "device" and isinstance(value, str)
    return names_device or isinstance(value, Tensor | np.ndarray | torch.device | torch.dtype)


@contextmanager
def _plainly(device: torch.device) -> Iterator[None]:
    """Turns off what only saves time or memory, and puts back any random numbers that are drawn.

    The fused encoder skips its submodules, and autocast rounds a patch away. Checkpointing would
    run the module again for a gradient, after it has been handed back. Neither has a switch.
    """
    with (
        exact_products(),
        without_cudnn(),
        torch.random.fork_rng([device] if device.type == "cuda" else []),
        nullcontext() if device.type == "cpu" else device,
        patch.object(torch.backends.mha, "get_fastpath_enabled", lambda: False),
        patch.object(torch, "set_autocast_enabled", lambda *_: None),
        patch.object(checkpoint.CheckpointFunction, "apply", lambda run, _, *given: run(*given)),
        patch.object(checkpoint, "_checkpoint_without_reentrant_generator", _one_step, create=True),
    ):
        yield


def _one_step(*_: Any, **__: Any) -> Iterator[None]:
    yield


def _containers(modules: Mapping[str, nn.Module]) -> Iterator[tuple[str, Any]]:
    """Each container once, by its path. Those of parameters come first, to give them their names.

    An object counts by its attributes if it is a plain record, or is written beside a submodule.
    """
    queue = [(path, vars(each)[store]) for store in _STORES for path, each in modules.items()]
    queue += modules.items()
    seen, home = set(), {"__main__", *(type(each).__module__ for each in modules.values())}
    home.discard("builtins")
    for path, value in queue:
        is_record = isinstance(value, nn.Module | SimpleNamespace) or is_dataclass(type(value))
        if is_record or type(value).__module__ in home:
            value = getattr(value, "__dict__", value)
        if (type(value) in _MUTABLE or isinstance(value, tuple)) and id(value) not in seen:
            seen.add(id(value))
            yield path, value
            queue += [(_joined(path, key), each) for key, each in _items(value)]


def _children(module: nn.Module) -> Iterator[tuple[str, object]]:
    yield from module._modules.items()
    for name, value in vars(module).items():
        yield name, value
        yield from ((f"{name}.{key}", each) for key, each in _items(value))


def _items(value: object) -> Iterable[tuple[Any, Any]]:
    if isinstance(value, dict):
        return value.items()
    return enumerate(value) if isinstance(value, list | tuple | deque) else ()


def _refill(contents: Iterable[tuple[Any, Any]]) -> None:
    for container, items in contents:
        if container or items:  # most are a submodule's dicts of hooks, and empty
            container.clear()
            (container.extend if isinstance(container, list | deque) else container.update)(items)


def _joined(path: str, key: object) -> str:
    return f"{path}.{key}".removeprefix(".")
