"""A pretrained language model as a subject."""

from __future__ import annotations

import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar

import torch
from torch import Tensor

from gatescope.errors import GatescopeError
from gatescope.language.decoder import Decoder, Pretrained
from gatescope.language.fewshot import FewShot, Wording
from gatescope.language.pairing import prompt_pairs
from gatescope.language.pieces import Script
from gatescope.language.prompts import Plain, Prompts
from gatescope.language.running import Runner
from gatescope.language.whole_run import trace
from gatescope.models import Route, Site, Trace
from gatescope.models.built_in import BuiltIn, chosen
from gatescope.models.kinds.transformer import sites
from gatescope.models.subject import Changes
from gatescope.patching import Job, Readout
from gatescope.patching.jobs import RUNNING, RunsJobs, check_fit, sharing
from gatescope.tasks import Gate, Pairs, Task, Trials
from gatescope.waiting import Steps, quiet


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
        `within_word` allows answers that finish the prompt's last word, and so have no space.
        """
        if isinstance(clean, str):
            roles = {role: [text] for role, text in (roles or {}).items()}
            clean, corrupt, answers = [clean], [corrupt], [answers]  # type: ignore[list-item]
        corrupt = corrupt if isinstance(corrupt, str) else list(corrupt)
        return prompt_pairs(
            self.tokenizer, list(clean), corrupt, list(answers), roles or {}, within_word
        )

    @torch.no_grad()
    def run_jobs(self, jobs: Sequence[Job], attention: bool) -> list[Readout]:
        runners: dict[Script, Runner] = {}  # kept, so that the task's prompt is run once
        readouts: dict[int, Readout] = {}
        with quiet(not self.progress):
            for group in Steps(sharing(jobs), RUNNING):
                script = self.script(jobs[group[0]].base)
                if script not in runners:
                    runners[script] = self.runner(script, attention)
                found = runners[script].run([jobs[index] for index in group])
                readouts |= zip(group, found, strict=True)
        return [readouts[index] for index in range(len(jobs))]

    def _run(self, tokens: Tensor, changes: Changes, record: Collection[str]) -> Trace:
        """The plain, whole run that `run_jobs` is tested against.

        A position's activation is those of its word's pieces side by side, padded with zeros.
        Only the task's answers have logits, and attention to the prompt is left out.
        """
        return trace(self.runner(self._few_shot).decoder, self._few_shot, tokens, changes, record)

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
