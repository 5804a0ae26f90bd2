"""The error and the warning that gatescope raises for a user's mistake."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class GatescopeError(ValueError):
    """Bad input. The message names the cause and, where there is one, the remedy."""


class GatescopeWarning(UserWarning):
    """Something went on that the user may not have meant."""


def warn(message: str) -> None:
    warnings.warn(message, GatescopeWarning, stacklevel=2)


@contextmanager
def naming(source: object, *foreign: type[Exception]) -> Iterator[None]:
    """Put the file or other source that an error is about before its message.

    Given `foreign` kinds of error, it does so for those instead, and makes them gatescope's.
    """
    caught = foreign or (GatescopeError,)
    try:
        yield
    except caught as error:
        reason = getattr(error, "strerror", None) or error  # the system's, without its number
        raise GatescopeError(f"{source}: {reason}") from None


def unknown(kind: str, name: object, known: Iterable[str]) -> GatescopeError:
    """The error for a name that is not among the known ones, with the likeliest one."""
    by_folded = {option.casefold(): option for option in known}
    options = list(by_folded.values())
    close = get_close_matches(str(name).casefold()[:80], by_folded, n=1)
    hint = f"did you mean {by_folded[close[0]]!r}? " if close else ""
    listing = ", ".join(options[:20]) + (", ..." if len(options) > 20 else "")
    return GatescopeError(f"unknown {kind} {str(name)[:80]!r}: {hint}Choose from: {listing}")
