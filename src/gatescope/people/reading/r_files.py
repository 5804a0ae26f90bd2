"""The data frames in an .RData or .rds file.

Only their columns are converted, so whatever else a workspace holds, such as functions, tables
and fitted models, makes no difference. Columns keep their names, even if two have the same.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from rdata.conversion import convert_char
from rdata.parser import RObject, RObjectType, parse_data

from gatescope.files import decode

_NUMBERS = RObjectType.LGL, RObjectType.INT, RObjectType.REAL


def data_frames(data: bytes) -> dict[str, pd.DataFrame]:
    return dict(_frames("", parse_data(data).object))


def _frames(name: str, held: RObject) -> Iterator[tuple[str, pd.DataFrame]]:
    """A workspace's own frames, and those of its lists, which are named as in `study$trials`."""
    classes = _texts(_attributes(held).get("class"))
    if "data.frame" in classes:
        columns = [each for column in _parts(held) for each in _columns(*column)]
        yield name or "data", pd.concat(columns, axis=1) if columns else pd.DataFrame()
    elif not classes or "list" in classes:  # a fitted model holds a copy of some trials
        for own, part in _parts(held):
            yield from _frames(f"{name}${own}" if name else own, part)


def _parts(held: RObject | None) -> Iterator[tuple[str, RObject]]:
    """What a list holds, by name, or by number where it has none."""
    if held and held.info.type is RObjectType.VEC:
        names = _texts(_attributes(held).get("names")) or [""] * len(held.value)
        for number, (name, part) in enumerate(zip(names, held.value, strict=True), start=1):
            yield name or str(number), part
    while held and held.info.type is RObjectType.LIST and held.tag:
        yield _text((held.tag.referenced_object or held.tag).value) or "", held.value[0]
        held = held.value[1]


def _attributes(held: RObject) -> dict[str, RObject]:
    return dict(_parts(held.attributes))


def _columns(name: str, column: RObject) -> Iterator[pd.Series]:
    """A matrix gives a column for each of its own, and a list or a nested frame gives none."""
    attributes = _attributes(column)
    if column.info.type is RObjectType.STR:
        values = np.array(_texts(column), dtype=object)
    elif column.info.type not in _NUMBERS:
        return
    elif "levels" in attributes:
        levels = np.array([None, *_texts(attributes["levels"])], dtype=object)
        values = levels[np.ma.filled(column.value, 0)]
    else:
        is_long = "integer64" in _texts(attributes.get("class"))
        numbers = column.value.view(np.int64) if is_long else column.value
        missing = numbers == np.iinfo(np.int64).min if is_long else np.ma.getmaskarray(numbers)
        values = np.ma.getdata(numbers).astype(object)
        values[missing] = None
    width = int(np.prod(attributes["dim"].value[1:])) if "dim" in attributes else 1
    for number, part in enumerate(np.split(values, width) if width else [], start=1):
        yield pd.Series(part, dtype=object, name=name if width == 1 else f"{name}.{number}")


def _texts(held: RObject | None) -> list[str | None]:
    return list(map(_text, held.value)) if held and held.info.type is RObjectType.STR else []


def _text(held: RObject) -> str | None:
    text = convert_char(held, default_encoding="utf-8")
    return decode(text) if isinstance(text, bytes) else text
