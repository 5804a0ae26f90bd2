"""Where the repository is, for tests that read its docs, results and stored files."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
