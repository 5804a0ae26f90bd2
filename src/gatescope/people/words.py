"""What a cell's text means, however it is spelt, and how it is shown again."""

import re
import shlex
import unicodedata
from collections.abc import Iterable

ABSENT = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "none", "null", "undefined"})
ABSENT |= {".", "-", "--", "[]"}

_WHOLE = re.compile(r"-?\d{1,15}[.,]0+|\d(?:[.,]\d{1,17})?e\+\d\d")
# Marks of direction, byte order and joining, which come with pasted or right-to-left text, and
# the nulls of UTF-16 that has no byte-order mark.
_INVISIBLE = re.compile("[\0\xad\u061c\u180e\u200b-\u200f\u202a-\u202e\u2060-\u206f\ufeff]")


def visible(text: str) -> str:
    return text if text.isascii() and "\0" not in text else _INVISIBLE.sub("", text)


def folded(text: str) -> str:
    """One spelling for `Same`, ` same `, and for `1` and `1.0`. `007` is not `7`."""
    text = unicodedata.normalize("NFKC", visible(text)).strip(" \t\r\n").casefold()
    if _WHOLE.fullmatch(text) and (value := float(text.replace(",", "."))).is_integer():
        return str(int(value))
    return text.replace("\N{MINUS SIGN}", "-")


def bare(name: str) -> str:
    """One spelling for `Trial Type`, `trial_type` and `trialType`."""
    return re.sub(r"[\W_]+", "", folded(name))


def printable(text: str) -> str:
    """Control characters are spelt out, so that they do nothing to a terminal."""
    return re.sub("[\0-\x1f\x7f-\x9f\ud800-\udfff]", lambda found: ascii(found[0])[1:-1], text)


def quoted(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(texts: Iterable[str], most: int = 8) -> str:
    texts = list(dict.fromkeys(texts))
    more = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(map(quoted, texts[:most])) + more


def option(flag: str, name: str, value: str) -> str:
    """Such as `--skip phase=practice`, ready to be pasted into a shell."""
    return f"--{flag} {shlex.quote(printable(f'{name}={value.strip()}'))}"
