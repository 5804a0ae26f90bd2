"""Delimited text as rows, with quotes as each lab program writes them.

A row is standard CSV if it can be. Another reading counts only if it gives a cell for each column.
`pandas.read_csv` has one manner for a whole file, none like PsychoPy's, and no line numbers.
"""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from gatescope.errors import GatescopeError
from gatescope.files import MOST_TEXT_BYTES
from gatescope.people.options import Options
from gatescope.people.reading import headers
from gatescope.people.reading.headers import SEPARATORS, Test
from gatescope.people.reading.sheet import Row, check_size
from gatescope.people.words import visible

_HEADER_CHARACTERS = 2**18
_LONGEST_ODD_ROW = 2**16
_LINE_END = re.compile(r"\r\n?|\n")
# What is between a quoted cell's outer quotes. A comma stands for the file's separator.
_MANNERS = (
    r'(?:\\"|[^"])*',  # OpenSesame and R's write.table put a backslash before a quote
    r'[^"]*(?:"[^"]*"[^"]*)*?',  # PsychoPy escapes nothing, but quotes mostly come in pairs
    r'.*?(?!", )',  # and where they don't, a comma of the text has a space after it
    r'(?![^",]*"[^",]*,).*?(?!", )',  # it adds no quotes to `"f" or j`, which has no comma
    r'[^",]*',  # E-Prime quotes nothing
)


def text_rows(text: str, source: str, options: Options) -> list[Row]:
    """The rows from the header on. The separator is the one that gives the likeliest header."""
    text = visible(text)
    check_size(source, rows=max(map(text.count, "\r\n")), cells=max(map(text.count, SEPARATORS)))
    top = text[:_HEADER_CHARACTERS]
    usual = csv.field_size_limit(MOST_TEXT_BYTES)  # jsPsych can put a whole image in one cell
    try:
        found = {m: headers.header_row(_rough_rows(top, m), options, source) for m in SEPARATORS}
        mark = max(found, key=lambda mark: headers.header_fit(found[mark][1], options))
        line, header = found[mark]
        headers.check_separated(header, f"{source}, line {line}")
        is_header = headers.header_test(header, options)
        return list(_rows_from(text, mark, line, source, is_header, options))
    finally:
        csv.field_size_limit(usual)


def _rough_rows(text: str, mark: str) -> Iterator[Row]:
    """The rows as lenient CSV, which is good enough to find the header by."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=mark, skipinitialspace=True)
    line = 1
    for cells in reader:
        yield line, cells
        line = reader.line_num + 1


def _rows_from(
    text: str, mark: str, line: int, source: str, is_header: Test, options: Options
) -> Iterator[Row]:
    """The rows from the header's `line` on. A quote that is left open never swallows trials."""
    stream = io.StringIO(text, newline="")
    start = sum(map(len, islice(stream, line - 1)))
    header: list[str] = []
    is_row = is_header
    reader = csv.reader(stream, delimiter=mark, skipinitialspace=True, strict=True)
    while start < len(text):
        cells = None
        with suppress(csv.Error):
            cells = next(reader, None)
        end = stream.tell()
        row = text[start:end]
        has_quotes = bool(header) and '"' in row
        if cells and has_quotes and _is_torn(cells, row, mark, header):
            cells = None
        if cells is None or (has_quotes and _is_doubtful(cells, row, mark, header, is_row)):
            cells, end = _in_another_manner(text, start, mark, len(header)) or (cells, end)
            stream.seek(end)
        if cells is None:
            raise GatescopeError(
                f"{source}, line {line}: a quote is misplaced or never closed: mend or remove it"
            )
        if not header or is_header(cells):
            header, is_row = cells, headers.row_test(cells, is_header, options)
        yield line, cells
        start, line = end, line + len(_LINE_END.findall(text, start, end))


def _is_torn(cells: list[str], row: str, mark: str, header: list[str]) -> bool:
    """The cells don't fit the header, and a closing quote is left that closes none of them."""
    # PsychoPy ends its header with a separator, and leaves no cell out of a row.
    if not header[-1] and len(cells) < len(header) - 1:
        return True
    if len(cells) == len(header) or (len(cells) == 1 and row.count('"') % 2 == 0):
        return False
    inside = rf"[^{re.escape(mark)}\r\n]"
    unquoted = re.sub(f'(?<!{inside}) *"[^"]*(""[^"]*)*"', "", row)
    return bool(re.search(f'"(?!{inside})', unquoted))


def _is_doubtful(cells: list[str], row: str, mark: str, header: list[str], is_row: Test) -> bool:
    """Whether stray quotes may have made valid CSV by chance, and cut a cell or joined rows."""
    width, number = len(header), rf'{re.escape(mark)}"?[0-9]'
    further = _LINE_END.split(row)[1:]
    if len(cells) == width:
        return any(is_row(each.split(mark)) for each in further)
    return (
        '\\"' in row
        or (len(cells) < width and cells[-1] == header[-1] == "")  # not just cut short
        or (mark == "\t" and any(mark in cell for cell in cells))
        or any(each.count(mark) >= width - 1 and re.search(number, each) for each in further)
    )


def _in_another_manner(
    text: str, start: int, mark: str, width: int
) -> tuple[list[str], int] | None:
    """The row's cells, and where it ends."""
    window = text[start : start + _LONGEST_ODD_ROW]
    for inner in _MANNERS:
        cell = rf'(?:"({inner})"|([^,\r\n]*))(,|\r\n?|\n|\Z)'.replace(",", re.escape(mark))
        cells = []
        for found in islice(re.finditer(cell, window, re.DOTALL), width):
            cells.append(found[1] or found[2] or "")
            if found[3] != mark:
                holds_a_row = any(c.count(mark) >= width - 1 and _LINE_END.search(c) for c in cells)
                if len(cells) == width and not holds_a_row and found.end() < _LONGEST_ODD_ROW:
                    return cells, start + found.end()
                break
    return None
