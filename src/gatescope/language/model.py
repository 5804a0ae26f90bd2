"""A pretrained language model as a subject."""

from __future__ import annotations

import math
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any, ClassVar

import torch
from torch import Tensor

from gatescope.errors import GatescopeError
from gatescope.language.decoder import Decoder, Pretrained
from gatescope.language.fewshot import FewShot, Wording
from gatescope.language.pieces import PADDING
from gatescope.language.prompts import Plain, Prompts, prompt_pairs
from gatescope.language.running import Runner, Script
from gatescope.models import Route, Site, Trace
from gatescope.models.built_in import BuiltIn, chosen
from gatescope.models.kinds.transformer import sites
from gatescope.models.subject import Changes
from gatescope.patching.jobs import Job, Readout, RunsJobs, check_fit
from gatescope.tasks import Gate, Pairs, Task, Trials
from gatescope.waiting import quiet

_MOST_NUMBERS = 2**29


@dataclass(frozen=True, eq=False, repr=False)
class LanguageModel(BuiltIn, RunsJobs):
    """It answers its task after a few-shot prompt, and plain prompts as they are.

    Its gates are the keys and queries of the `suspects`; with none, of all its heads.
    """

    architecture: Pretrained
    tokenizer: Any = None
    wording: Wording = field(default_factory=Wording)
    progress: bool = False
    suspects: tuple[str, ...] = ()

    audited_sequences: ClassVar[int] = 100
    top_heads: ClassVar[int | None] = 8

    @property
    def prompt(self) -> str:
        """The text that comes before every sequence of the task."""
        return self.wording.prompt(self.task)

    def pairs(
        self,
        clean: str | Sequence[str],
        corrupt: str | Sequence[str],
        answers: Sequence[Any],
        roles: Mapping[str, Any] | None = None,
        *,
        within_word: bool = False,
    ) -> Pairs:
        """Plain prompts for `gs.patch`: one pair, or lists with an entry for each pair.

        `answers` are the clean prompt's continuation and its rival, as (" Mary", " John").
        `roles` name texts in the clean prompts, at whose last occurrence one can then patch.
        So can one at `end`, or at indices that leave out the start token. A patch has `success`
        if it makes the rival win.
        `within_word` allows answers that finish the prompt's last word, and so have no space.
        """
        if isinstance(clean, str):
            roles = {role: [text] for role, text in (roles or {}).items()}
            clean, corrupt, answers = [clean], [corrupt], [answers]  # type: ignore[list-item]
        corrupt = corrupt if isinstance(corrupt, str) else list(corrupt)
        return prompt_pairs(
            self.tokenizer, list(clean), corrupt, list(answers), roles or {}, within_word
        )

    def run_groups(self, groups: Iterable[list[Job]], attention: bool) -> dict[Job, Readout]:
        runner = cache(self.runner)  # so that the task's prompt is run once
        readouts: dict[Job, Readout] = {}
        with quiet(not self.progress):
            for group in groups:
                readouts |= runner(self.script(group[0].base), attention).run(group)
        return readouts

    def _run(self, tokens: Tensor, changes: Changes, record: Collection[str]) -> Trace:
        """The plain, whole run, which `check_subject` uses and `run_groups` is tested against.

        A position's activation is those of its word's pieces side by side, padded with zeros.
        Only the task's answers have logits, and attention to the prompt is left out.
        """
        script, shape, words = self._few_shot, self.architecture, tokens.cpu().numpy()
        decoder = self.runner(script).decoder
        filled = decoder.tensor(script.slots(words) != PADDING)
        _check_size(decoder, filled, len(record))
        ids, owners = map(decoder.tensor, script.spell(words))
        owned = owners[:, :, None] == torch.arange(tokens.shape[1], device=self.device)
        rows, last = torch.arange(len(ids))[:, None], filled.sum(2).cumsum(1) - 1

        def by_piece(by_word: Tensor) -> Tensor:
            spread = by_word.new_zeros((*ids.shape, shape.d_model))
            spread[owners != PADDING] = by_word.unflatten(2, (filled.shape[2], -1))[filled]
            return spread

        def by_word(by_piece: Tensor) -> Tensor:
            gathered = by_piece.new_zeros((*filled.shape, shape.d_model))
            gathered[filled] = by_piece[owners != PADDING]
            return gathered.flatten(2)

        changes = {name: by_piece(change) for name, change in changes.items()}
        run = decoder.run(ids, changes, attention="attention" in record)
        output = run.residual[shape.layers][rows, last]
        logits = output.new_full((*tokens.shape, len(self.task.vocabulary)), -math.inf)
        logits[..., self.task.answer_ids.tolist()] = decoder.logits(output, script.answer_pieces)
        attention = {
            head: pattern[rows, last, index] @ owned.to(pattern.dtype)
            for layer, pattern in run.patterns.items()
            for index, head in enumerate(shape.layer_heads(layer))
        }
        sent = {name: by_word(decoder.sent(run, [name])) for name in record if name != "attention"}
        return Trace(logits, sent, attention)

    def heads(self) -> list[str]:
        return sites.all_heads(self.architecture.layers, self.architecture.heads)

    def senders(self) -> Mapping[str, Site]:
        return self.architecture.senders()

    def receivers(self) -> Mapping[str, Site]:
        return self.architecture.receivers()

    def gates(self) -> Mapping[str, Mapping[Gate, Route]]:
        """The suspects from some layer on, fed by every head and MLP before that layer."""
        gates: dict[str, Mapping[Gate, Route]] = {}
        later: list[str] = []
        for layer in reversed(range(1, self.architecture.layers) or [0]):
            heads = self.architecture.layer_heads(layer)
            if own := [head for head in heads if head in (self.suspects or heads)]:
                later = ([f"L{layer}"] if own == heads else own) + later
                earlier = [f"{kind}{each}" for each in range(layer) for kind in ("L", "MLP")]
                senders = tuple(earlier or ["embed"])
                gates[",".join(later)] = {
                    "write": Route(senders, tuple(f"{name}.k" for name in later)),
                    "read": Route(senders, tuple(f"{name}.q" for name in later)),
                }
        return gates

    def gated_by(self, heads: tuple[str, ...]) -> LanguageModel:
        return replace(self, suspects=tuple(chosen("head", heads, self.heads())))

    def _on(self, task: Task) -> LanguageModel:
        """The same weights with the new task's prompt. It was trained on no task of ours."""
        return replace(self, task=task)

    def say(self, message: str) -> None:
        if self.progress:
            print(f"{self.architecture.name}: {message}", file=sys.stderr)

    @cached_property
    def _few_shot(self) -> FewShot:
        return FewShot(self.task, self.tokenizer, self.wording)

    def script(self, trials: Trials) -> Script:
        """How these trials are put to it."""
        if isinstance(trials, Prompts):
            return Plain(trials, self.tokenizer, self.wording.start(self.tokenizer))
        check_fit(self, trials)
        return self._few_shot

    def runner(self, script: Script, attention: bool = False) -> Runner:
        """A runner for the script, if its prompts fit the context and the vocabulary."""
        shape, needed = self.architecture, len(script.prefix) + script.longest
        if needed > shape.context:
            raise GatescopeError(
                f"a prompt takes up to {needed:,} tokens, and the context of {shape.name} is "
                f"{shape.context:,}: use fewer shots or trials, or shorter prompts"
            )
        if script.highest >= (known := len(self.weights["embed"])):
            raise GatescopeError(
                f"the tokenizer gives {self.tokenizer.decode([script.highest])!r} the id "
                f"{script.highest:,}, and {shape.name} has {known:,} tokens: use the model's own "
                "tokenizer, or resize its embeddings"
            )
        return Runner(Decoder(shape, self.weights, script.prefix), script, attention)


def _check_size(decoder: Decoder, filled: Tensor, recorded: int) -> None:
    """Refuses a whole run that is too large. `filled` has a slot for each piece of each word."""
    shape = decoder.shape
    scores = shape.heads * (3 * decoder.offset + shape.layers * filled[0].numel())
    numbers = filled.numel() * ((5 * shape.layers + recorded) * shape.d_model + scores)
    if numbers > _MOST_NUMBERS:
        raise GatescopeError(
            f"a whole run of {len(filled):,} sequences through {shape.name} would hold "
            f"{numbers:,} numbers, and the limit is {_MOST_NUMBERS:,}: use fewer, or use audit, "
            "predict or patch, which work in batches"
        )
