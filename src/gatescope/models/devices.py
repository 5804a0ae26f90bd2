"""Where and how torch computes."""

import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch

from gatescope.errors import GatescopeError
from gatescope.waiting import quiet


def check_device(device: str) -> None:
    match = re.fullmatch(r"cpu|cuda(?::([0-9]{1,3}))?", device)
    if not match:
        raise GatescopeError(f"unknown device {device!r}: choose cpu, cuda or cuda:N")
    if device != "cpu" and int(match[1] or 0) >= torch.cuda.device_count():
        raise GatescopeError(
            f"the device {device} is not available: PyTorch sees {torch.cuda.device_count()} "
            "GPUs. Use the device cpu"
        )


def as_ids(array: np.ndarray, device: torch.device) -> torch.Tensor:
    """Tokens or indices as torch takes them. It is a copy, since splits are read-only."""
    return torch.as_tensor(array.astype(np.int64), device=device)


def is_inexact(tensor: torch.Tensor) -> bool:
    """Whether it holds real or complex numbers, as a weight does and a mask or counter does not."""
    return tensor.is_floating_point() or tensor.is_complex()


def widened(tensor: torch.Tensor) -> torch.Tensor:
    """The tensor in float32 if its numbers are narrower than that."""
    return tensor.float() if tensor.is_floating_point() and tensor.element_size() < 4 else tensor


def moved_to(target: str | torch.device | torch.dtype, tensor: torch.Tensor) -> torch.Tensor:
    """The tensor on a device, or in a precision. Complex and whole numbers keep their kind."""
    if isinstance(target, torch.dtype) and not tensor.is_floating_point():
        return tensor.to(target.to_complex()) if tensor.is_complex() else tensor
    return tensor.to(target)


def precision_of(weights: Mapping[str, torch.Tensor]) -> torch.dtype:
    """The type of the real numbers that a model with these weights computes in."""
    wide = any(each.dtype in (torch.float64, torch.complex128) for each in weights.values())
    return torch.float64 if wide else torch.float32


@contextmanager
def exact_products() -> Iterator[None]:
    """Float32 products keep all their digits, whatever precision or autocast the user has set."""
    mkldnn: Any = torch.backends.mkldnn
    kinds = torch.backends.cuda.matmul, mkldnn.matmul, mkldnn.conv, mkldnn.rnn
    before = [kind.fp32_precision for kind in kinds]
    for kind in kinds:
        kind.fp32_precision = "ieee"
    overall = torch.get_float32_matmul_precision()  # it raises while those above contradict it
    try:
        torch.set_float32_matmul_precision("highest")
        with ExitStack() as stack:
            for device in filter(torch.is_autocast_enabled, ("cpu", "cuda")):
                stack.enter_context(torch.autocast(device, enabled=False))
            yield
    finally:
        torch.set_float32_matmul_precision(overall)
        for kind, precision in zip(kinds, before, strict=True):
            kind.fp32_precision = "none"  # it then follows its backend, as it may have done
            if kind.fp32_precision != precision:
                kind.fp32_precision = precision


@contextmanager
def in_float32(network: torch.nn.Module) -> Iterator[None]:
    """Float32 copies stand in for narrower tensors, whose rounding can hide an adapter or a hook.

    torch.func.functional_call won't do: it fails to restore a module that has two names.
    """
    stores: list[Any] = [
        store for module in network.modules() for store in (module._parameters, module._buffers)
    ]
    narrow = [
        (store, name, tensor)
        for store in stores
        for name, tensor in store.items()
        if tensor is not None and tensor.is_floating_point() and tensor.element_size() < 4
    ]
    wide = {tensor: tensor.detach().float() for tensor in {each[2] for each in narrow}}
    try:
        for store, name, tensor in narrow:
            store[name] = wide[tensor]
        with exact_products():
            yield
    except RuntimeError as error:
        if not narrow:
            raise
        raise GatescopeError(
            f"the model cannot be checked in float32 ({error}): remove its hooks, or widen it first"
        ) from None
    finally:
        for store, name, tensor in narrow:
            store[name] = tensor


@contextmanager
def one_thread(quietly: bool = True) -> Iterator[None]:
    """For one run of many, which leaves the other cores, and the display of progress, to the rest.

    That scales best, and sums then depend neither on the number of cores nor on a user's settings.
    """
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with quiet(quietly), exact_products():
            yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def without_denormals() -> Iterator[None]:
    """Numbers below 1e-38 count as 0. They are slow, and common late in training."""
    flushed_before = not (torch.tensor(1e-30) * 1e-10).item()
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(flushed_before)


@contextmanager
def without_cudnn() -> Iterator[None]:
    """cuDNN rounds an LSTM's products to tf32, and a patched run's plain products would differ."""
    before, torch.backends.cudnn.enabled = torch.backends.cudnn.enabled, False
    try:
        yield
    finally:
        torch.backends.cudnn.enabled = before
