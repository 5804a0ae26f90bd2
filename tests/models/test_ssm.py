"""The state-space model against a plain loop, and against the Mamba of `transformers`."""

import numpy as np
import pytest
import torch
from scipy.special import expit

import gatescope as gs

TASK = gs.ReferenceBack(trials=3)
TOKENS = torch.tensor(TASK.sample(3).tokens).long()


def random_ssm(layers):
    shape, rng = gs.SSM(layers, d_model=4, d_state=3, d_conv=3), np.random.default_rng(0)
    return shape.build(
        TASK, {name: torch.tensor(rng.normal(0, 0.7, s)) for name, s in shape.shapes(TASK).items()}
    )


def plain_ssm(model, tokens, clamped=None):
    """One sequence, a token and a channel at a time. `clamped` maps (site, position) to a value."""

    def normed(x, gain):
        return x / np.sqrt(np.mean(x**2) + 1e-5) * gain

    shape, weights = model.architecture, {n: w.numpy() for n, w in model.weights.items()}
    states = np.zeros((shape.layers, shape.channels, shape.d_state))
    windows = np.zeros((shape.layers, shape.d_conv, shape.channels))
    selected, logits = {}, []
    for position, token in enumerate(tokens):
        stream = weights["embed.W_E"][token]
        for layer in range(shape.layers):
            w = {n.split(".")[2]: x for n, x in weights.items() if f"blocks.{layer}." in n}
            x = normed(stream, w["norm"])
            windows[layer] = [*windows[layer][1:], x @ w["W_in"]]
            u = (windows[layer] * w["W_conv"]).sum(0) + w["b_conv"]
            u = u * expit(u)
            live = np.split(u @ w["W_select"], [shape.channels, shape.channels + shape.d_state])
            keys = [(f"L{layer}.{name}", position) for name in ("step", "write", "read", "input")]
            selected |= zip(keys, [*live, u], strict=True)
            step, write, read, u = ((selected | (clamped or {}))[key] for key in keys)
            step, y = np.log1p(np.exp(step + w["b_step"])), np.zeros(shape.channels)
            for c, state in enumerate(states[layer]):
                state *= np.exp(-step[c] * np.exp(w["log_decay"][:, c]))
                state += step[c] * write * u[c]
                y[c] = state @ read + w["skip"][c] * u[c]
            gate = x @ w["W_gate"]
            stream = stream + (y * gate * expit(gate)) @ w["W_out"]
        x = normed(stream, weights["unembed.norm"])
        logits.append(x @ weights["unembed.W_U"] + weights["unembed.b_U"])
    return np.array(logits), selected


@pytest.mark.parametrize(
    ("layers", "receivers"),
    [
        (1, ["L0.step"]),
        (1, ["L0.write", "L0.read"]),
        (2, ["L0.input", "L1.step", "L1.read"]),
        (3, ["L0.step", "L1.write", "L2.read", "L2.step"]),
    ],
)
def test_the_model_and_its_patches_are_those_of_a_plain_loop(layers, receivers):
    model, pairs = random_ssm(layers), TASK.sample(3).edit("target.register")
    found = gs.patch(model, pairs, "drive", receivers, "stored,target.query")
    same, diff = TASK.answer_ids
    assert not np.allclose(found["clean_logit_diff"], found["patched_logit_diff"])
    for index, (row, query) in enumerate(zip(pairs.clean.sequence, pairs.clean.query, strict=True)):
        clean = pairs.clean.tokens[row]
        other = plain_ssm(model, pairs.corrupt.tokens[pairs.corrupt.sequence[index]])[1]
        places = [*pairs.clean.positions("stored")[index], query]
        clamped = {(name, place): other[name, place] for name in receivers for place in places}
        for run, held in ("clean", None), ("patched", clamped):
            logits = plain_ssm(model, clean, held)[0][query]
            margin = logits[same] - logits[diff]
            assert found[f"{run}_logit_diff"][index] == pytest.approx(margin, abs=1e-5)


def test_what_is_recorded_is_what_the_loop_selects():
    model = random_ssm(2)
    activity, selected = model.activity(TOKENS), plain_ssm(model, TOKENS[0])[1]
    np.testing.assert_allclose(activity["L1.read"][0, 7], selected["L1.read", 7])
    step = selected["L1.step", 7] + model.weights["blocks.1.b_step"].numpy()
    np.testing.assert_allclose(activity["L1.step"][0, 7], np.log1p(np.exp(step)))


def test_it_is_the_mamba_of_transformers():
    transformers, model = pytest.importorskip("transformers"), random_ssm(2).to(torch.float32)
    w, channels = model.weights, model.architecture.channels
    sizes = {"hidden_size": 4, "state_size": 3, "conv_kernel": 3, "num_hidden_layers": 2}
    config = transformers.MambaConfig(
        vocab_size=len(TASK.vocabulary), time_step_rank=channels, **sizes
    )
    state = {"embeddings.weight": w["embed.W_E"], "norm_f.weight": w["unembed.norm"]}
    for layer in range(2):
        its = {n.split(".")[2]: x for n, x in w.items() if f"blocks.{layer}." in n}
        mixer = {
            "in_proj.weight": torch.cat([its["W_in"], its["W_gate"]], 1).T,
            "conv1d.weight": its["W_conv"].T[:, None],
            "conv1d.bias": its["b_conv"],
            "x_proj.weight": its["W_select"].T,
            "dt_proj.weight": torch.eye(channels),
            "dt_proj.bias": its["b_step"],
            "A_log": its["log_decay"].T,
            "D": its["skip"],
            "out_proj.weight": its["W_out"].T,
        }
        state |= {f"layers.{layer}.mixer.{name}": each for name, each in mixer.items()}
        state[f"layers.{layer}.norm.weight"] = its["norm"]
    (theirs := transformers.MambaModel(config).eval()).load_state_dict(state)
    logits = theirs(TOKENS).last_hidden_state @ w["unembed.W_U"] + w["unembed.b_U"]
    torch.testing.assert_close(model.run(TOKENS).logits, logits, atol=1e-4, rtol=0)


def test_a_lesioned_channel_is_never_heard():
    model = random_ssm(2).without(["L1C2"])
    before = model.run(TOKENS).logits
    model.weights["blocks.1.W_gate"][:, 2] += 1
    assert model.run(TOKENS).logits.equal(before)
    model.weights["blocks.0.W_gate"][:, 2] += 1
    assert not model.run(TOKENS).logits.equal(before)
