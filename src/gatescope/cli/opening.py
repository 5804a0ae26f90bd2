"""MODEL on the command line, and the options of a language model's prompt."""

from typing import TYPE_CHECKING, Annotated

import typer

import gatescope as gs
from gatescope.cli import options
from gatescope.errors import GatescopeError
from gatescope.settings import PRETRAINED_PREFIX

if TYPE_CHECKING:
    from gatescope.models import Subject

Shots = Annotated[int | None, options.whole("hf:NAME: solved sequences in the prompt (default 4).")]
Words = Annotated[
    list[str] | None,
    typer.Option("--word", metavar="OLD=NEW", help="hf:NAME: respell a token. Repeatable."),
]


def any_model(
    model: str,
    task: options.TaskSettings,
    shots: int | None,
    words: list[str] | None,
    own: str | None,
) -> "Subject":
    spellings = dict(options.key_and_value("--word", each, "OLD=NEW") for each in words or [])
    wording = options.given(shots=shots, words=spellings or None)
    if model.startswith(PRETRAINED_PREFIX) and own is None:
        return gs.language_model(model, task=task, **wording)
    if wording:
        raise GatescopeError("--shots and --word are for a language model, hf:NAME: leave them out")
    return gs.load(model, task, own)


def small_model(model: str, task: options.TaskSettings, own: str | None = None) -> "Subject":
    from gatescope.api.opening import refuse_language_model

    refuse_language_model(model)
    return gs.load(model, task, own)
