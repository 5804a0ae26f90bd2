"""The command line."""

import argparse
import sys
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks import results
from benchmarks.sections import SECTIONS
from benchmarks.timing import FULL, TINY
from gatescope.models.devices import one_thread


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; default all")
    parser.add_argument("--tiny", action="store_true", help="only check that it runs")
    parser.add_argument("--out", type=Path, help="results file; default benchmarks/results.json")
    parser.add_argument("--write-docs", action="store_true", help="copy its figures to the docs")
    options = parser.parse_args(arguments)
    if unknown := [name for name in options.sections if name not in SECTIONS]:
        parser.error(f"unknown section {unknown[0]!r}: choose from {', '.join(SECTIONS)}")
    if options.tiny and options.write_docs:
        parser.error("figures from --tiny mean nothing, so they can't go in the docs")

    # Tiny figures must not replace real ones unasked.
    out = options.out or (None if options.tiny else results.FILE)
    measured = {}
    for name in options.sections or ([] if options.write_docs else SECTIONS):
        print(f"Measuring {name}...", file=sys.stderr, flush=True)
        with one_thread(), threadpool_limits(1):
            measured[name] = results.record(SECTIONS[name](TINY if options.tiny else FULL))
        print(f"\n## {name}\n\n{results.section_text(measured[name])}\n", flush=True)
        if out:
            results.merge(out, name, measured[name])
    if measured:
        print(f"## targets\n\n{results.targets_text(measured)}")
    if options.write_docs and out:
        if not out.exists():
            parser.error(f"{out} does not exist: run the benchmark first")
        page = results.with_figures(results.DOCS.read_text(encoding="utf-8"), results.read(out))
        results.DOCS.write_text(page, encoding="utf-8")


if __name__ == "__main__":
    main()
