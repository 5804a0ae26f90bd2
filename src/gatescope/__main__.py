"""The `gatescope` command starts here, and so does `python -m gatescope`."""

import os

from gatescope import cli
from gatescope.settings import ONE_THREAD


def main() -> None:
    for variable, value in ONE_THREAD.items():  # NumPy reads them once, as it loads
        os.environ.setdefault(variable, value)
    cli.main()


if __name__ == "__main__":
    main()
