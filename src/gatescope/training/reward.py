"""The engine of the PBWM-like model. A step is one sequence, and every scored trial teaches."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from gatescope.models.kinds.pbwm import PBWMLike, cues_of
from gatescope.training.engine import Engine
from gatescope.training.spec import RunSpec, State

_DRAWS_AT_ONCE = 2**20


class RewardEngine(Engine):
    name = "reward"

    def refuses(self, spec: RunSpec) -> str | None:
        if not isinstance(spec.architecture, PBWMLike):
            return "it trains pbwm-like models only"
        if spec.frozen():
            return "it can't freeze a part"
        return None if self.device == "cpu" else "it runs on the CPU only"

    def _train(self, spec: RunSpec, state: State, steps: range) -> np.ndarray:
        model, task, cues = spec.architecture, spec.task, cues_of(spec.task)
        assert isinstance(model, PBWMLike)
        (tokens, labels), losses = spec.data(), []
        weights = tuple(state.weights[name].numpy() for name in model.shapes(task))
        rates = model.input_rate, model.output_rate, model.response_rate, model.critic_rate
        settings = tuple(map(float, (model.gain, model.dopamine, model.trace_decay, *rates)))
        rank = np.full(len(task.vocabulary) + 1, -1)  # the last entry serves unscored trials
        rank[task.answer_ids] = range(len(task.answers))
        size = max(_DRAWS_AT_ONCE // (task.length * (model.stripes + 2)), 1)
        for first in range(0, len(steps), size):
            part = steps[first : first + size]
            rows = np.concatenate(spec.batches(part))
            answers = rank[labels[rows, task.width - 2 :: task.width]]
            cue, item, answer = map(np.ascontiguousarray, (*cues.read(tokens[rows]), answers))
            draws = training_draws(spec.seed, part, task.length, model.stripes)
            losses.append(_compiled()(weights, settings, cue, item, answer, cues.item_shown, draws))
        return np.concatenate(losses)


def training_draws(seed: int, steps: range, trials: int, stripes: int) -> np.ndarray:
    """Per step and trial: for the output gate, the response, and then each input gate."""
    bits = np.random.PCG64([seed, 0, 1]).advance(steps.start * trials * (stripes + 2))
    return np.random.Generator(bits).random((len(steps), trials, stripes + 2))


@cache
def _compiled() -> Callable[..., np.ndarray]:
    """Numba is imported on first use. The loop is short, so it compiles in about a second."""
    import numba
    from numba.extending import register_jitable

    register_jitable(_sample)
    return numba.njit(_learn)


def _learn(
    weights: tuple[np.ndarray, ...],
    settings: tuple[float, ...],
    cues: np.ndarray,
    items: np.ndarray,
    answers: np.ndarray,
    item_shown: bool,
    draws: np.ndarray,
) -> np.ndarray:
    """Learn from each sequence, in place. Its loss is only watched: reward alone teaches."""
    go, nogo, go_out, nogo_out, value, response = weights
    gain, dopamine, decay, input_rate, output_rate, response_rate, critic_rate = settings
    stripes, choices, losses = go.shape[1], response.shape[2], np.zeros(len(cues))
    held, loaded_by = np.zeros(stripes, np.int64), np.zeros(stripes, np.int64)
    trace, stripe_odds, odds = np.zeros(stripes), np.zeros(stripes), np.zeros(choices)
    for row in range(len(cues)):
        scored = 0
        for stripe in range(stripes):
            held[stripe], trace[stripe] = 0, 0.0
        for trial in range(cues.shape[1]):
            cue, item, answer = cues[row, trial], items[row, trial] + 1, answers[row, trial]
            if answer >= 0:
                for stripe in range(stripes):
                    stripe_odds[stripe] = gain * (go_out[cue, stripe] - nogo_out[cue, stripe])
                read = _sample(stripe_odds, draws[row, trial, 0])
                # Feature 0 is always on. A hidden item, or an empty stripe, adds no other.
                symbol, content = item * item_shown, held[read]
                features = ((0, 0), (symbol, 0), (0, content), (symbol, content))
                active = (True, symbol > 0, content > 0, symbol > 0 and content > 0)
                for choice in range(choices):
                    odds[choice] = 0.0
                    for n in range(4):
                        odds[choice] += active[n] * response[features[n][0], features[n][1], choice]
                given = _sample(odds, draws[row, trial, 1])
                reward = given == answer
                scored, losses[row] = scored + 1, losses[row] - math.log(max(odds[answer], 1e-30))

                # Toward the response given if it was rewarded, and toward the others if not.
                rest = max(1 - odds[given], 1e-12)
                for choice in range(choices):
                    toward = 1.0 * reward if choice == given else (1 - reward) * odds[choice] / rest
                    step = response_rate * (toward - odds[choice])
                    for n in range(4):
                        response[features[n][0], features[n][1], choice] += active[n] * step

                signal = dopamine * (reward - value[cue])
                value[cue] += critic_rate * signal
                for more, less, at, step in (
                    (go_out, nogo_out, cue, output_rate * signal),
                    (go, nogo, loaded_by[read], input_rate * signal * trace[read]),
                ):
                    more[at, read] = min(max(more[at, read] + step, 0.0), 1.0)
                    less[at, read] = min(max(less[at, read] - step, 0.0), 1.0)
            for stripe in range(stripes):
                opening = 1 / (1 + math.exp(gain * (nogo[cue, stripe] - go[cue, stripe])))
                if draws[row, trial, 2 + stripe] < opening:
                    held[stripe], loaded_by[stripe], trace[stripe] = item, cue, 1.0
                else:
                    trace[stripe] *= decay
        losses[row] /= max(scored, 1)
    return losses


def _sample(odds: np.ndarray, draw: float) -> int:
    """Turns logits into probabilities in place, and picks one."""
    top, total = max(odds), 0.0
    for index in range(len(odds)):
        odds[index] = math.exp(odds[index] - top)
        total += odds[index]
    picked, edge = 0, 0.0
    for index in range(len(odds)):
        odds[index] /= total
        edge += odds[index]
        picked += draw >= edge
    return min(picked, len(odds) - 1)
