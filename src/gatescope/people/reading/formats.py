"""A lab's file as sheets: text, a workbook, R's data frames or jsPsych's JSON, packed or not."""

import bz2
import gzip
import io
import json
import lzma
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from gatescope.errors import GatescopeError, unknown, warn
from gatescope.files import MOST_TEXT_BYTES, decode, read_bytes
from gatescope.people.options import Options
from gatescope.people.reading.columns import lacking
from gatescope.people.reading.delimited import text_rows
from gatescope.people.reading.headers import exports, header_fit, header_row
from gatescope.people.reading.sheet import Row, Sheet, as_text, check_size, from_frame
from gatescope.people.words import listed, printable, quoted

_SAVE_AS = "save it as CSV or xlsx"
_PACKED: dict[bytes, Callable[..., Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9]": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
_R = re.compile(rb"RD[ABX][23]\r?\n|X\n\0\0\0[\2\3]|A\r?\n[23]\r?\n")
_R_BYTES_A_MINUTE = 60 * 2**20
# How the files of MATLAB, SPSS, Stata, Arrow, HDF5, SQLite and old Office begin, and pictures,
# pickles and archives.
_FOREIGN = re.compile(
    rb"MATLAB \d\.\d MAT|\$FL[23]@|<stata_dta>|PAR1\x15|ARROW1\0|\x89HDF|SQLite format"
    rb"|\xd0\xcf\x11\xe0|\x89PNG|\xff\xd8\xff|%PDF-|\x80[\2-\5]"
    rb"|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a|(?s:.{257})ustar"
)


def open_sheets(path: Path, options: Options) -> dict[str, list[Sheet]]:
    """A file's sheets of trials, by title. One that joins several exports has a part for each."""
    source = printable(str(path))
    if path.is_dir():
        raise GatescopeError(f"{source} is a folder: name its files, as in {source}/*.csv")
    data = _unpacked(read_bytes(path), source)
    if data.startswith(b"PK\3\4"):
        return _workbook(data, source, options)
    if _R.match(data):
        return _data_frames(data, source, options)
    if _FOREIGN.match(data) or "*** Header Start ***" in (text := decode(data))[:100]:
        raise GatescopeError(
            f"{source} is no table in text, xlsx without a password, R or JSON. Unpack an archive, "
            "and save anything else as CSV: in E-Prime with E-DataAid, and in MATLAB with "
            "writetable(T, 'trials.csv'). PsychoPy saves a CSV file beside its .psydat"
        )
    if re.match(r'\s*(\[[{\r\n]|\{["\r\n])', text):
        return {"": [from_frame(_json_trials(text, source), source, options)]}
    return {"": list(exports(source, text_rows(text, source, options), options))}


def _unpacked(data: bytes, source: str) -> bytes:
    for start, opened in _PACKED.items():
        if re.match(start, data):
            with _reading(source, "is damaged", "copy it again"), opened(io.BytesIO(data)) as file:
                data = file.read(MOST_TEXT_BYTES + 1)
            check_size(f"{source}, unpacked,", bytes=len(data))
    return data


def _json_trials(text: str, source: str) -> pd.DataFrame:
    with _reading(source, "looks like JSON, but is not jsPsych's one list of trials", _SAVE_AS):
        trials = json.loads(text)
        names = {name for trial in trials for name in trial.keys()}  # noqa: SIM118
    check_size(source, rows=len(trials), cells=len(trials) * len(names))
    return pd.DataFrame(trials, dtype=object)


def _data_frames(data: bytes, source: str, options: Options) -> dict[str, list[Sheet]]:
    from gatescope.people.reading.r_files import data_frames  # rdata is slow to import

    remedy = "save the trials alone in R, with write.csv"
    if len(data) > _R_BYTES_A_MINUTE:
        warn(f"{source} may take minutes to read: to be quicker, {remedy}")
    with _reading(source, "is an R file that cannot be read", remedy):
        frames = data_frames(data)
    if not frames:
        raise GatescopeError(f"{source} is an R file that holds no data frame: {remedy}")
    headers = {name: list(map(str, frame)) for name, frame in frames.items()}
    sources = {name: f"{source}, {quoted(name)}" if len(frames) > 1 else source for name in frames}
    chosen = _chosen(headers, source, options)
    return {name: [from_frame(frames[name], sources[name], options)] for name in chosen}


def _chosen(headers: dict[str, list[str]], source: str, options: Options) -> list[str]:
    """The titles of the sheets that the user named, or else of the one that holds trials."""
    for title in options.sheets:
        if title not in (*headers, "*"):
            raise unknown(f"sheet of {source}", title, headers)
    titles = (
        [title for title in headers if title in options.sheets]
        or [title for title in headers if not lacking(headers[title], options)]
        or [max(headers, key=lambda title: header_fit(headers[title], options))]
    )
    if len(titles) > 1 and not options.sheets:
        raise GatescopeError(
            f"{source} has trials in the sheets {listed(titles)}: "
            "choose with --sheet NAME, or take them all with --sheet '*'"
        )
    return titles


def _workbook(data: bytes, source: str, options: Options) -> dict[str, list[Sheet]]:
    import openpyxl

    with _reading(source, "is damaged or not xlsx", f"unpack it if it is a zip, or {_SAVE_AS}"):
        parts = zipfile.ZipFile(io.BytesIO(data)).infolist()
        check_size(f"{source}, unpacked,", bytes=sum(part.file_size for part in parts))
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
        tops = {p.title: header_row(_cells(p, source, options), options, source) for p in book}
        headers, sheets = {title: header for title, (_, header) in tops.items()}, {}
        for title in _chosen(headers, source, options):
            where, above = f"{source}, sheet {quoted(title)}", tops[title][0] - 1
            rows = list(islice(_cells(book[title], where, options), above, None))
            # Notes beside the table shift nothing here, as they might in a CSV.
            width = max((len(cells) for _, cells in rows), default=0)
            check_size(where, cells=len(rows) * width)
            rows = [(line, cells + [""] * (width - len(cells))) for line, cells in rows]
            sheets[title] = list(exports(where, rows, options))
        return sheets


def _cells(page: Any, source: str, options: Options) -> Iterator[Row]:
    page.reset_dimensions()  # some programs declare a wrong size, and rows would be lost
    cells = characters = 0
    for line, values in enumerate(page.iter_rows(values_only=True), start=1):
        row = [as_text(value, options) for value in values]
        cells, characters = cells + len(row), characters + sum(map(len, row))
        check_size(source, rows=line, cells=cells, bytes=characters)
        yield line, row


@contextmanager
def _reading(source: str, problem: str, remedy: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # of styles, classes and the like
            yield
    except GatescopeError:
        raise
    except Exception as error:  # the libraries let out whatever zip, zlib, XML or numpy raise
        cause = quoted(f"{type(error).__name__}: {error}")
        raise GatescopeError(f"{source} {problem} ({cause}): {remedy}") from None
