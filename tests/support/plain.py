"""Slow, obvious implementations that share no code with the package, and small fixtures."""

import numpy as np
import torch

import gatescope as gs

FIGURE3 = "store Reg0 Sym2 diff store Reg1 Sym0 diff store Reg1 Sym1 diff ignore Reg1 Sym1"
FIGURE3_B = "store Reg0 Sym2 diff store Reg1 Sym0 diff ignore Reg1 Sym1 diff ignore Reg1 Sym1"
TINY = {"sequences": 200, "batch_size": 64, "d_model": 8, "progress": False, "track_pairs": 16}


def interpret(sequence):
    """Per trial of a reference-back sequence: its right answer and its stored trial, or None."""
    words, held, stored, result = sequence.split(), {}, {}, []
    for trial in range((len(words) + 1) // 4):
        instruction, register, symbol = words[4 * trial : 4 * trial + 3]
        if register in held:
            result.append(("same" if held[register] == symbol else "diff", stored[register]))
        else:
            result.append((None, None))
        if instruction == "store":
            held[register], stored[register] = symbol, trial
    return result


def random_model(task=None, seed=0, biases=False, **settings):
    """A float64 model whose attention is far from even."""
    task, rng = task or gs.ReferenceBack(trials=4), np.random.default_rng(seed)
    architecture = gs.Transformer(**{"d_model": 10, "init_scale": 2.0, **settings})
    weights = architecture.initial_weights(task, rng)
    extra = architecture.optional_shapes() if biases else {}
    for name, shape in {**extra, "unembed.b_U": len(task.vocabulary)}.items():
        weights[name] = torch.tensor(rng.normal(0, 0.5, shape), dtype=torch.float32)
    return architecture.build(task, weights).to(torch.float64)


def forward(model, tokens, added=None):
    """One sequence, one head and one position at a time: logits, senders' outputs, patterns."""
    w = {name: tensor.double().numpy() for name, tensor in model.weights.items()}
    added, size, length = added or {}, model.architecture, len(tokens)
    outputs = {"embed": w["embed.W_E"][list(tokens)] + w["pos_embed.W_pos"][:length]}
    residual, patterns = outputs["embed"], {}
    for layer in range(size.layers):
        block, before = f"blocks.{layer}.attn.", residual
        for head in range(size.heads):
            name = f"L{layer}H{head}"
            q, k, v = (
                (before + added.get(f"{name}.{side.lower()}", 0)) @ w[f"{block}W_{side}"][head]
                + w.get(f"{block}b_{side}", np.zeros(size.heads))[head]
                for side in "QKV"
            )
            patterns[name] = np.zeros((length, length))
            for position in range(length):
                scores = k[: position + 1] @ q[position] / np.sqrt(size.d_head)
                odds = np.exp(scores - scores.max())
                patterns[name][position, : position + 1] = odds / odds.sum()
            outputs[name] = patterns[name] @ v @ w[f"{block}W_O"][head]
            residual = residual + outputs[name]
        residual = residual + w.get(f"{block}b_O", 0)
    logits = (residual + added.get("logits", 0)) @ w["unembed.W_U"] + w["unembed.b_U"]
    return logits, outputs, patterns


def patched(model, clean, corrupt, *paths):
    """Each path is (senders, receivers, positions)."""

    def parts(name):
        site, dot, side = name.partition(".")
        if site.startswith("L") and "H" not in site:
            return [f"{site}H{head}{dot}{side}" for head in range(model.architecture.heads)]
        return [name]

    was, becomes, added = forward(model, clean)[1], forward(model, corrupt)[1], {}
    for senders, receivers, positions in paths:
        for sender in {part for name in senders for part in parts(name)}:
            for receiver in {part for name in receivers for part in parts(name)}:
                change = added.setdefault(receiver, np.zeros_like(was[sender]))
                for position in set(positions):
                    change[position] += becomes[sender][position] - was[sender][position]
    return forward(model, clean, added)


def assert_same_tensors(first, second):
    assert first.weights.keys() == second.weights.keys()
    for name, tensor in first.weights.items():
        assert torch.equal(tensor, second.weights[name]), name


def marker_score(successes, wanted):
    """The mean over the wanted answers of each one's share of successes."""
    by_answer = {}
    for success, answer in zip(successes, wanted, strict=True):
        by_answer.setdefault(answer, []).append(success)
    return np.mean([np.mean(each) for each in by_answer.values()]) if len(by_answer) > 1 else np.nan
