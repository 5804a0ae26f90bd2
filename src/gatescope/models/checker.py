"""Finds the mistakes that are easy to make in a new subject, by comparing a few of its runs."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from gatescope.errors import GatescopeError, unknown
from gatescope.models.devices import as_ids, exact_products
from gatescope.models.subject import Changes, Site, Subject, Trace, sample_tokens
from gatescope.tasks import Task
from gatescope.tasks.checker import blaming

_SEQUENCES = 4
_MOST_CUTS = 48
_OF_SPREAD, _OF_SIZE = 1e-3, 2e-5


@contextmanager
def checking(culprit: str) -> Iterator[None]:
    """Blames the culprit for any error within, and puts back any random numbers that are drawn."""
    with blaming(culprit), torch.no_grad(), torch.random.fork_rng(devices=[]), exact_products():
        yield


def check_subject(model: Subject) -> None:
    with checking(f"the subject {type(model).__name__}"):
        check_answers(model)
        check_sites(model)


def disagreement(ours: Tensor, theirs: Tensor) -> float | None:
    """The largest gap between the logits, if it is more than rounding explains.

    What all tokens share changes no answer, so the logits are centred. Their spread is a median,
    since a token that training never showed may lie hundreds below the rest.
    """
    gaps, spreads = (x - x.median(-1, keepdim=True).values for x in (ours - theirs, theirs))
    gap, spread = float(gaps.abs().max()), float(spreads.abs().median(-1).values.max())
    allowed = _OF_SPREAD * max(spread, 1) + _OF_SIZE * float(theirs.abs().max())
    return None if gap <= allowed else gap


def every_token_changed(task: Task, tokens: Tensor) -> Tensor:
    """A copy in which each token is the next of those that can stand in its place."""
    successor = np.zeros((task.width, len(task.vocabulary)), int)
    for row, options in zip(successor, task.fields.values(), strict=True):
        row[task.ids(options)] = np.roll(task.ids(options), -1)
    places = np.arange(tokens.shape[1]) % task.width
    return as_ids(successor[places, tokens.cpu().numpy()], tokens.device)


def check_answers(model: Subject) -> None:
    """The logits at a position follow from that sequence's tokens up to there, and nothing else."""
    if not model.weights:
        raise GatescopeError("it has no `weights`, which tell its device and its precision")
    tokens = sample_tokens(model, _SEQUENCES)
    torch.default_generator.manual_seed(0)
    logits = _logits(model, tokens)
    torch.default_generator.manual_seed(1)
    if _differs(_logits(model, tokens), logits).any():
        raise GatescopeError(
            "two runs of the same tokens give different logits: it must draw no random numbers "
            "(give F.dropout `training=self.training`), and keep no state between runs"
        )
    others = torch.cat([tokens[:1], every_token_changed(model.task, tokens[1:])])
    others[-1] = tokens[0]
    twice, alone = _logits(model, others)[[0, -1]], _logits(model, tokens[:1])
    if any(disagreement(each, logits[0]) for each in (*twice, *alone)):
        raise GatescopeError(
            "a sequence's logits depend on the others in its batch, or on its place there. Tokens "
            "come as sequences by positions, so PyTorch's own layers need `batch_first=True`"
        )
    for edited, past in _futures(model.task, tokens):
        if (leak := _differs(_logits(model, edited), logits) & past).any():
            raise GatescopeError(
                f"it sees the future: its logits at position {_first(leak)} change with later "
                "tokens, which hold the answers. Give attention a causal mask, and use no "
                "bidirectional layer"
            )
    shorter = max(tokens.shape[1] - model.task.width - 1, 1)
    if disagreement(_logits(model, tokens[:, :shorter]), logits[:, :shorter]):
        raise GatescopeError(
            "it sees the future: its logits at a position change with the number of later tokens"
        )


def check_sites(model: Subject) -> None:
    """Its gates name its sites, its senders send, and its receivers listen."""
    _check_gates(model)
    tokens, senders = sample_tokens(model, _SEQUENCES), model.senders()
    parts = list(dict.fromkeys(part for site in senders.values() for part in site.parts))
    trace = model.run(tokens, record=[*parts, "attention"] if model.heads() else parts)
    if disagreement(clean := _logits_of(model, tokens, trace), _logits(model, tokens)):
        raise GatescopeError("recording its senders changes its logits")
    for part in parts:
        _check_values(f"the sender {part}", trace.sent.get(part), (*tokens.shape, None))
    for head in model.heads():
        shape = *tokens.shape, tokens.shape[1]
        _check_values(f"the attention of {head}", trace.attention.get(head), shape)
    for name, values in model.activity(tokens).items():
        _check_values(f"the activity of {name}", values, (*tokens.shape, None))
    for edited, past in _futures(model.task, tokens):
        sent = model.run(edited, record=parts).sent
        for part in parts:
            if (leak := _differs(sent[part], trace.sent[part]) & past).any():
                raise GatescopeError(
                    f"the sender {part} sees the future: what it sends at position {_first(leak)} "
                    "changes with later tokens, so a patch would come from the wrong place"
                )
    other = model.run(every_token_changed(model.task, tokens), record=parts).sent
    gains = {part: other[part] - trace.sent[part] for part in parts}
    changes = _trial_changes(model, tokens, gains)
    for part, gain in changes.items():
        _check_receiver(model, tokens, clean, part, gain)
    if (clean != clean[0]).any():  # a model that ignores its tokens may well ignore a patch
        _check_heard(model, tokens, changes)


def _check_gates(model: Subject) -> None:
    senders, receivers = model.senders(), model.receivers()
    for name, site in (*senders.items(), *receivers.items()):
        if not (isinstance(site, Site) and isinstance(site.parts, tuple | list) and site.parts):
            raise GatescopeError(f"the site {name} must be like gs.Site(0, ({name!r},))")
    if not model.gates():
        raise GatescopeError("`gates` gives no candidate, so there is nothing to audit")
    for candidate, gates in model.gates().items():
        if missing := {marker.gate for marker in model.task.markers().values()} - set(gates):
            raise GatescopeError(f"its gates {candidate!r} have no route for {min(missing)!r}")
        for gate, route in gates.items():
            whose = f"the {gate} gate of {candidate!r}"
            ends = ("sender", route.senders, senders), ("receiver", route.receivers, receivers)
            for kind, names, known in ends:
                if isinstance(names, str) or not names:
                    raise GatescopeError(f"{whose} needs a tuple of {kind}s")
                if strange := [name for name in names if name not in known]:
                    raise GatescopeError(f"{whose} has an {unknown(kind, strange[0], known)}")
            latest = max(senders[name].depth for name in route.senders)
            if latest >= min(receivers[name].depth for name in route.receivers):
                raise GatescopeError(f"{whose} needs receivers of greater depth than its senders")


def _trial_changes(model: Subject, tokens: Tensor, gains: Changes) -> Changes:
    """For each receiver part, what its gate's senders gain, or else an earlier sender that fits."""
    senders, receivers, changes = model.senders(), model.receivers(), dict[str, Tensor]()
    for route in (route for gates in model.gates().values() for route in gates.values()):
        gain = torch.stack([gains[p] for name in route.senders for p in senders[name].parts]).sum(0)
        changes |= {part: gain for name in route.receivers for part in receivers[name].parts}
    for site in receivers.values():
        earlier = [gains[p] for s in senders.values() if s.depth < site.depth for p in s.parts]
        widths = list({gain.shape[-1]: gain for gain in earlier}.values())
        for part in site.parts:
            if widths and part not in changes:
                fitting = (gain for gain in widths[:-1] if _tried(model, tokens, part, gain))
                changes[part] = next(fitting, widths[-1])
    return changes


def _check_receiver(model: Subject, tokens: Tensor, clean: Tensor, part: str, gain: Tensor) -> None:
    unmoved = _logits(model, tokens, {part: torch.zeros_like(gain)})
    if disagreement(unmoved, clean):
        raise GatescopeError(
            f"a patch of zero to {part} changes its logits: `run` must add each of `changes` to "
            "what is there, and compute the same model with them as without"
        )
    length = tokens.shape[1]
    past = _up_to(np.minimum(length // 2 - 1 + np.arange(len(tokens)), length - 2), tokens)
    later = _logits(model, tokens, {part: gain * ~past[..., None]})
    if (leak := _differs(later, unmoved) & past).any():
        raise GatescopeError(
            f"a patch to {part} reaches the past: the logits at position {_first(leak)} change "
            "with a patch at later positions"
        )


def _check_heard(model: Subject, tokens: Tensor, changes: Changes) -> None:
    """Refuses a receiver that ignores patches, unless it may have been lesioned."""
    ignored = {part for part, gain in changes.items() if _ignores(model, tokens, part, gain)}
    for name, site in model.receivers().items():
        if ignored.issuperset(site.parts) and name.partition(".")[0] not in model.removable():
            raise GatescopeError(
                f"it ignores a patch to {name}: no change there, however large, alters any logit"
            )


def _ignores(model: Subject, tokens: Tensor, part: str, gain: Tensor) -> bool:
    """Whether no patch to this part moves a logit. NaN would pass even weights of zero."""
    unmoved = model.run(tokens, {part: torch.zeros_like(gain)}).logits
    probes = gain, 100 * torch.randn(gain.shape).to(gain), torch.full_like(gain, torch.nan)
    traces = (_tried(model, tokens, part, change) for change in probes)
    return all(each and each.logits.equal(unmoved) for each in traces)


def _tried(model: Subject, tokens: Tensor, part: str, change: Tensor) -> Trace | None:
    try:
        return model.run(tokens, {part: change})
    except (RuntimeError, ValueError, IndexError):
        return None


def _logits(model: Subject, tokens: Tensor, changes: Changes | None = None) -> Tensor:
    return _logits_of(model, tokens, model.run(tokens, changes) if changes else model.run(tokens))


def _logits_of(model: Subject, tokens: Tensor, trace: Trace) -> Tensor:
    if not isinstance(trace, Trace):
        raise GatescopeError(f"`run` must return a gs.Trace, not {type(trace).__name__}")
    logits = trace.logits
    if model.top_heads:  # a language model scores the task's answers alone
        logits = logits.masked_fill(logits.isneginf(), 0)
    _check_values("the logits", logits, (*tokens.shape, len(model.task.vocabulary)))
    return logits


def _check_values(name: str, values: object, shape: tuple[int | None, ...]) -> None:
    """None in `shape` stands for any size."""
    if not isinstance(values, Tensor):
        raise GatescopeError(f"a run gives no tensor for {name}")
    sizes = zip(values.shape, shape, strict=False)
    if values.ndim != len(shape) or any(wanted not in (size, None) for size, wanted in sizes):
        raise GatescopeError(
            f"the shape of {name} is {list(values.shape)} for {shape[0]} sequences of {shape[1]} "
            f"tokens, and must be [{', '.join(str(size or 'width') for size in shape)}]"
        )
    if not values.isfinite().all():
        raise GatescopeError(f"not every value of {name} is finite")


def _futures(task: Task, tokens: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Copies in which every token after a cut has changed, each with a mask of the others."""
    cuts, changed = np.arange(tokens.shape[1] - 1), every_token_changed(task, tokens)
    if len(cuts) > _MOST_CUTS:  # runs of cuts, so that every field of a trial has some
        third = _MOST_CUTS // 3
        middle = (len(cuts) - third) // 2
        cuts = np.concatenate([cuts[:third], cuts[middle : middle + third], cuts[-third:]])
    for first in range(0, len(cuts), len(tokens)):
        past = _up_to(np.resize(cuts[first : first + len(tokens)], len(tokens)), tokens)
        yield tokens.where(past, changed), past


def _up_to(cuts: np.ndarray, tokens: Tensor) -> Tensor:
    return torch.as_tensor(np.arange(tokens.shape[1]) <= cuts[:, None], device=tokens.device)


def _differs(values: Tensor, others: Tensor) -> Tensor:
    """Where two runs differ, by sequence and position. Runs of one shape round alike."""
    return ~torch.isclose(values, others, rtol=1e-4, atol=1e-4).all(-1)


def _first(leak: Tensor) -> int:
    return int(leak.nonzero()[:, 1].min())
