"""The versions on which a trained model's last bits depend."""

import platform
from functools import cache
from importlib import metadata

PACKAGES = "gatescope", "torch", "numpy", "numba"
_installed = cache(metadata.version)


def versions() -> dict[str, str]:
    found = {name: _installed(name) for name in PACKAGES}
    return found | {"python": platform.python_version(), "machine": platform.machine()}
