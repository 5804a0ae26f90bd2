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
from gatescope.people.options import Layout
from gatescope.people.reading.columns import candidates, lacking
from gatescope.people.reading.delimited import text_sheets
from gatescope.people.reading.headers import HEADER_WITHIN, exports, header_fit, header_row
from gatescope.people.reading.sheet import Row, Sheet, as_text, check_size, empty, from_frame
from gatescope.people.words import listed, printable, quoted

Titled = list[tuple[str, Sheet]]  # the title is empty unless it tells one of several

_SAVE_AS = "save it as CSV or xlsx"
_PACKED: dict[bytes, Callable[..., Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9]": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
_R = re.compile(rb"RD[ABX][23]\r?\n|X\n\0\0\0[\2\3]|A\r?\n[23]\r?\n")
_R_BYTES_A_MINUTE = 60 * 2**20
# Files that are not read, by their first bytes.
_FOREIGN = {
    rb"MATLAB \d\.\d MAT": "a MATLAB file: save its trials there with writetable(T, 'trials.csv')",
    rb"\xd0\xcf\x11\xe0": f"an old or password-protected Office file: {_SAVE_AS}",
    rb"\$FL[23]@": f"an SPSS file: {_SAVE_AS}",
    rb"<stata_dta>": f"a Stata file: {_SAVE_AS}",
    rb"PAR1\x15|ARROW1\0": f"a Parquet or Feather file: {_SAVE_AS}",
    rb"\x89HDF": f"an HDF5 file: {_SAVE_AS}",
    rb"\x89PNG|\xff\xd8\xff|%PDF-": "a picture or a PDF: give the file of trials",
    rb"SQLite format": f"an SQLite database: {_SAVE_AS}",
    rb"\x80[\2-\5]": "a pickle, such as PsychoPy's .psydat: give the CSV file of its trials",
    rb"\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a|(?s:.{257})ustar": "an archive: unpack it",
}


def open_sheets(path: Path, layout: Layout) -> Titled:
    source = printable(str(path))
    if path.is_dir():
        raise GatescopeError(f"{source} is a folder: name its files, as in {source}/*.csv")
    data = _unpacked(read_bytes(path), source)
    if data.startswith(b"PK\3\4"):
        return _workbook(data, source, layout)
    if _R.match(data):
        return _data_frames(data, source, layout)
    if re.fullmatch(r"\.e(dat|mrg)\d?", path.suffix.lower()) and data.startswith(b"\xd0\xcf"):
        raise GatescopeError(f"{source} is an E-Prime file: export it as text with E-DataAid")
    for start, what in _FOREIGN.items():
        if re.match(start, data):
            raise GatescopeError(f"{source} is {what}")
    text = decode(data)
    if "*** Header Start ***" in text[:100]:
        raise GatescopeError(f"{source} is an E-Prime log: export it as text with E-DataAid")
    if re.match(r'\s*(\[[{\r\n]|\{["\r\n])', text):
        return [("", from_frame(_json_trials(text, source), source, layout))]
    return [("", sheet) for sheet in text_sheets(text, source, layout)]


def _unpacked(data: bytes, source: str) -> bytes:
    for start, opened in _PACKED.items():
        if re.match(start, data):
            with _reading(source, "is damaged", "copy it again"), opened(io.BytesIO(data)) as file:
                data = file.read(MOST_TEXT_BYTES + 1)
            _check_unpacked(source, len(data))
    return data


def _check_unpacked(source: str, size: int) -> None:
    if size > MOST_TEXT_BYTES:
        raise GatescopeError(f"{source} unpacks to over {MOST_TEXT_BYTES >> 20} MB: split it")


def _json_trials(text: str, source: str) -> pd.DataFrame:
    with _reading(source, "looks like JSON, but is not jsPsych's one list of trials", _SAVE_AS):
        trials = json.loads(text)
        names = {name for trial in trials for name in trial.keys()}  # noqa: SIM118
    check_size(source, len(trials), len(trials) * len(names))
    return pd.DataFrame(trials, dtype=object)


def _data_frames(data: bytes, source: str, layout: Layout) -> Titled:
    from gatescope.people.reading.r_files import data_frames  # rdata is slow to import

    remedy = "save the trials alone in R, with write.csv"
    if len(data) > _R_BYTES_A_MINUTE:
        warn(f"{source} may take minutes to read: to be quicker, {remedy}")
    with _reading(source, "is an R file that cannot be read", remedy):
        frames = data_frames(data)
    if not frames:
        raise GatescopeError(f"{source} is an R file that holds no data frame: {remedy}")
    titles = _chosen({name: list(map(str, each)) for name, each in frames.items()}, source, layout)
    places = {
        title: f"{source}, {quoted(title)}" if len(frames) > 1 else source for title in titles
    }
    return [
        (title if len(titles) > 1 else "", from_frame(frames[title], where, layout))
        for title, where in places.items()
    ]


def _chosen(headers: dict[str, list[str]], source: str, layout: Layout) -> list[str]:
    """The sheets that the user named, or else the one that holds trials."""
    for title in layout.sheets:
        if title not in (*headers, "*"):
            raise unknown(f"sheet of {source}", title, headers)
    titles = (
        [title for title in headers if title in layout.sheets]
        or [title for title in headers if not lacking(candidates(headers[title], layout))]
        or [max(headers, key=lambda title: header_fit(headers[title], layout))]
    )
    if len(titles) > 1 and not layout.sheets:
        raise GatescopeError(
            f"{source} has trials in the sheets {listed(titles)}: "
            "choose with --sheet NAME, or take them all with --sheet '*'"
        )
    return titles


def _workbook(data: bytes, source: str, layout: Layout) -> Titled:
    import openpyxl

    with _reading(source, "is damaged or not xlsx", _SAVE_AS):
        parts = zipfile.ZipFile(io.BytesIO(data)).infolist()
        if not any(part.filename == "[Content_Types].xml" for part in parts):
            raise GatescopeError(f"{source} is a zip archive, not xlsx: unpack it, or {_SAVE_AS}")
        _check_unpacked(source, sum(part.file_size for part in parts))
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
        places = {page.title: f"{source}, sheet {quoted(page.title)}" for page in book.worksheets}
        headers = {}
        for title, where in places.items():
            top = list(islice(_cells(book[title], where, layout), HEADER_WITHIN))
            if title in layout.sheets or any(any(cells) for _, cells in top):
                headers[title] = header_row(top, layout, where)
        if not headers:
            raise empty(source)
        titles = _chosen({title: header for title, (_, header) in headers.items()}, source, layout)
        sheets = []
        for title in titles:
            where, above = places[title], headers[title][0] - 1
            rows = list(islice(_cells(book[title], where, layout), above, None))
            # Notes beside the table shift nothing here, as they might in a CSV.
            width = max(len(cells) for _, cells in rows)
            check_size(where, len(rows), len(rows) * width)
            rows = [(line, cells + [""] * (width - len(cells))) for line, cells in rows]
            own = title if len(titles) > 1 else ""
            sheets += [(own, sheet) for sheet in exports(where, rows, layout)]
        return sheets


def _cells(page: Any, source: str, layout: Layout) -> Iterator[Row]:
    page.reset_dimensions()  # some programs declare a wrong size, and rows would be lost
    cells = characters = 0
    for line, values in enumerate(page.iter_rows(values_only=True), start=1):
        row = [as_text(value, layout) for value in values]
        cells, characters = cells + len(row), characters + sum(map(len, row))
        check_size(source, line, cells)
        _check_unpacked(source, characters)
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
