"""The table kernel against float64 autograd and torch's AdamW."""

import copy

import numpy as np
import pytest
import torch
from gradients import kernel_gradients

from gatescope.training.tables import Kernel, Sizes, layout, scratch_bytes
from gatescope.training.tables.routes import patterns_pay


@pytest.fixture(scope="module", autouse=True, params=["by outputs", "by patterns"])
def route(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(layout, "patterns_pay", lambda *_: request.param == "by patterns")
        yield request.param


def reference_back(count, seed, symbols=3, trials=12, pool=0):
    """Trials of (instruction, register, symbol, answer). The first two fill the registers."""
    rng = np.random.default_rng(seed)
    same = 4 + (pool or symbols)
    tokens = np.zeros((count, trials, 4), np.int16)
    held, everyone = np.zeros((count, 2), int), np.arange(count)
    for trial in range(trials):
        ignore, register = rng.integers(2, size=(2, count))
        if trial < 2:
            ignore, register = 0 * ignore, np.full(count, trial)
        old = held[everyone, register]
        differs = rng.integers(2, size=count)
        symbol = (old + differs * rng.integers(1, symbols, size=count)) % symbols
        tokens[:, trial] = np.stack([ignore, 2 + register, 4 + symbol, same + differs], axis=1)
        held[everyone, register] = np.where(ignore, old, symbol)
    if pool:
        own = 4 + rng.random((count, pool)).argsort(1)
        tokens[:, :, 2] = np.take_along_axis(own, tokens[:, :, 2] - 4, 1)
    labels = np.full_like(tokens, -1)
    labels[:, 2:, 2] = tokens[:, 2:, 3]
    return (4 * trials, same + 2), tokens.reshape(count, -1), labels.reshape(count, -1)


def random_task(count, positions, vocabulary, seed):
    """Any tokens anywhere, and scored positions that vary from none to all."""
    rng = np.random.default_rng(seed)
    tokens = rng.integers(vocabulary, size=(count, positions))
    scored = rng.random(tokens.shape) < 0.5 * rng.random((count, 1))
    scored[0], scored[1], scored[2] = False, True, np.arange(positions) == 0
    labels = np.where(scored, rng.integers(vocabulary, size=tokens.shape), -1)
    return (positions, vocabulary), tokens.astype(np.int16), labels.astype(np.int16)


def fresh_weights(shape, seed=0):
    positions, vocabulary, heads, d_model, d_head = shape
    shapes = {"embed.W_E": (vocabulary, d_model), "pos_embed.W_pos": (positions, d_model)}
    for layer in range(2):
        shapes |= {f"blocks.{layer}.attn.W_{kind}": (heads, d_model, d_head) for kind in "QKV"}
        shapes[f"blocks.{layer}.attn.W_O"] = (heads, d_head, d_model)
    shapes |= {"unembed.W_U": (d_model, vocabulary), "unembed.b_U": (vocabulary,)}
    rng = np.random.default_rng(seed)
    return {n: rng.normal(0, 0.8 / d_model**0.5, s).astype(np.float32) for n, s in shapes.items()}


def fresh_state(weights):
    zeros = {name: np.zeros_like(tensor) for name, tensor in weights.items()}
    return copy.deepcopy(weights), zeros, copy.deepcopy(zeros)


def reference_loss(w, tokens, labels):
    x = w["embed.W_E"][torch.from_numpy(tokens).long()] + w["pos_embed.W_pos"]
    future = torch.ones(tokens.shape[1], tokens.shape[1], dtype=torch.bool).triu(1)
    for layer in range(2):
        q, k, v = (x[:, None] @ w[f"blocks.{layer}.attn.W_{kind}"] for kind in "QKV")
        scores = (q @ k.mT / q.shape[-1] ** 0.5).masked_fill(future, -torch.inf)
        x = x + (scores.softmax(-1) @ v @ w[f"blocks.{layer}.attn.W_O"]).sum(1)
    logits = x @ w["unembed.W_U"] + w["unembed.b_U"]
    targets = torch.from_numpy(labels).long().flatten()
    return torch.nn.functional.cross_entropy(logits.flatten(0, 1), targets, ignore_index=-1)


def autograd(weights, tokens, labels, dtype=torch.float64):
    leaves = {n: torch.tensor(t, dtype=dtype, requires_grad=True) for n, t in weights.items()}
    loss = reference_loss(leaves, tokens, labels)
    loss.backward()
    return loss.item(), {name: leaf.grad.double().numpy() for name, leaf in leaves.items()}


def error(found, expected):
    return np.linalg.norm(found - expected) / max(np.linalg.norm(expected), 1e-300)


def whole(tensors):
    return np.concatenate([tensors[name].ravel() for name in sorted(tensors)])


def assert_matches_autograd(kernel, weights, tokens, labels):
    loss, gradients = kernel_gradients(kernel, weights, tokens, labels)
    expected_loss, expected = autograd(weights, tokens, labels)
    assert loss == pytest.approx(expected_loss, rel=1e-5)
    assert gradients.keys() == expected.keys()
    for name in expected:
        assert error(gradients[name], expected[name]) < 1e-5, name


def random_labels(labels, vocabulary):
    drawn = np.random.default_rng(5).integers(vocabulary, size=labels.shape)
    return np.where(labels >= 0, drawn, -1).astype(np.int16)


def train(kernel, state, tokens, labels, batches, rate=1e-2, step=0, frozen=(), **adamw):
    adamw = {"betas": (0.9, 0.999), "eps": 1e-8, "weight_decay": 0.0} | adamw
    settings = [
        (each, *adamw["betas"], adamw["eps"], adamw["weight_decay"], number)
        for number, each in enumerate(np.broadcast_to(rate, len(batches)), step + 1)
    ]
    masks = {name: np.ones(np.shape(state[0].get(name)), bool) for name in frozen}
    return kernel.train(state, (tokens, labels), batches, settings, masks)


@pytest.fixture
def small():
    size, tokens, labels = reference_back(40, seed=1, trials=5)
    return Kernel(Sizes(*size, 2, 12, 5)), fresh_weights((*size, 2, 12, 5)), tokens, labels


@pytest.fixture(scope="module")
def trained(route):
    """A model that has mastered a short version of the task, and unseen sequences."""
    size, tokens, labels = reference_back(20_000, seed=2, trials=4)
    kernel, rng = Kernel(Sizes(*size, 2, 32, 16)), np.random.default_rng(3)
    for seed in range(1, 20):  # not every seed learns quickly
        state = fresh_state(fresh_weights((*size, 2, 32, 16), seed))
        for step in range(0, 4000, 250):
            batches = rng.integers(len(tokens), size=(250, 64))
            if train(kernel, state, tokens, labels, batches, 3e-3, step).mean() < 1e-4:
                return kernel, state[0], *reference_back(64, seed=4, trials=4)[1:]
    pytest.fail("the kernel did not learn the task")


@pytest.mark.parametrize(
    ("symbols", "pool", "trials", "heads", "d_model", "d_head"),
    [
        (3, 0, 12, 2, 32, 16),
        (3, 0, 12, 2, 64, 32),
        (6, 0, 12, 4, 128, 32),
        (64, 0, 5, 1, 24, 40),
        (3, 0, 130, 2, 16, 8),
        (3, 50, 12, 2, 32, 16),
        (3, 50, 12, 2, 128, 64),
        (5, 1000, 7, 3, 24, 8),
    ],
)
def test_gradients_on_reference_back(symbols, pool, trials, heads, d_model, d_head):
    size, tokens, labels = reference_back(max(2, 200 // trials), 0, symbols, trials, pool)
    shape = *size, heads, d_model, d_head
    labels = random_labels(labels, size[1])
    assert_matches_autograd(Kernel(Sizes(*shape)), fresh_weights(shape), tokens, labels)


@pytest.mark.parametrize(
    ("positions", "vocabulary", "heads", "d_model", "d_head"),
    [
        (1, 3, 1, 4, 2),
        (7, 2, 2, 3, 1),
        (8, 8, 2, 8, 8),
        (9, 9, 3, 17, 5),
        (16, 10, 4, 33, 9),
        (31, 17, 3, 20, 24),
        (50, 70, 2, 40, 56),
        (67, 5, 5, 10, 3),
        (33, 1024, 1, 16, 17),
    ],
)
def test_gradients_with_odd_shapes_and_varying_scored_positions(
    positions, vocabulary, heads, d_model, d_head
):
    size, tokens, labels = random_task(12, positions, vocabulary, seed=positions)
    shape = *size, heads, d_model, d_head
    assert_matches_autograd(Kernel(Sizes(*shape)), fresh_weights(shape), tokens, labels)


@pytest.mark.parametrize("count", [12, pytest.param(400, marks=pytest.mark.full)])
def test_gradients_with_random_shapes_in_a_kernel_that_has_met_nan(count):
    rng = np.random.default_rng(count)
    for seed in range(count):
        shape = rng.integers([2, 2, 1, 6, 2], [70, 70, 6, 50, 50]).tolist()
        _, tokens, labels = random_task(8, *shape[:2], seed)
        kernel, weights = Kernel(Sizes(*shape)), fresh_weights(shape, seed)
        poison = {name: np.full_like(tensor, np.nan) for name, tensor in weights.items()}
        train(kernel, fresh_state(poison), tokens, labels, [np.arange(8)] * 2)
        assert_matches_autograd(kernel, weights, tokens[2:], labels[2:])


def test_trained_gradients_with_random_labels(trained):
    kernel, weights, tokens, labels = trained
    assert_matches_autograd(kernel, weights, tokens, random_labels(labels, 9))


def test_trained_gradients_with_true_labels(trained):
    kernel, weights, tokens, labels = trained
    loss, gradients = kernel_gradients(kernel, weights, tokens, labels)
    expected_loss, expected = autograd(weights, tokens, labels)
    assert expected_loss < 1e-3
    assert loss == pytest.approx(expected_loss, rel=1e-4)
    assert error(whole(gradients), whole(expected)) < 1e-4


def test_tokens_that_are_never_the_answer_keep_their_tiny_gradients(trained):
    """Adam rescales each weight's gradient, so noise in a tiny one would become a real step."""
    kernel, weights, tokens, labels = trained
    labels = np.where(labels >= 0, 15 - labels, -1).astype(np.int16)  # swap same and different
    found = kernel_gradients(kernel, weights, tokens, labels)[1]["unembed.W_U"]
    expected = autograd(weights, tokens, labels)[1]["unembed.W_U"]
    for token in range(9):
        assert error(found[:, token], expected[:, token]) < 1e-4


@pytest.mark.parametrize("factor", [16, 256])
def test_sharp_attention_is_about_as_accurate_as_float32_autograd(trained, factor):
    kernel, weights, tokens, labels = trained
    weights = {n: t * np.float32(factor if n.endswith("W_Q") else 1) for n, t in weights.items()}
    labels = random_labels(labels, 9)
    found = kernel_gradients(kernel, weights, tokens, labels)[1]
    expected = whole(autograd(weights, tokens, labels)[1])
    single = whole(autograd(weights, tokens, labels, torch.float32)[1])
    assert error(whole(found), expected) <= 10 * error(single, expected)


def test_a_token_that_a_sequence_lacks_cannot_make_its_scores_underflow(small):
    kernel, weights, tokens, labels = small
    # Every query adores the token "ignore", which no sequence has.
    tokens[:, ::4] = 0
    weights["embed.W_E"][:, :2] = weights["pos_embed.W_pos"][:, 0] = 0
    weights["embed.W_E"][1, 0], weights["pos_embed.W_pos"][:, 1] = 1000, 1
    weights["blocks.0.attn.W_K"][:, 0, 0] = weights["blocks.0.attn.W_Q"][:, 1, 0] = 2
    assert_matches_autograd(kernel, weights, tokens, labels)


def test_a_batch_with_nothing_scored_has_no_loss(small):
    kernel, weights, tokens, labels = small
    kernel_gradients(kernel, weights, tokens, labels)
    loss, gradients = kernel_gradients(kernel, weights, tokens, np.full_like(labels, -1))
    assert loss == 0
    assert not whole(gradients).any()


@pytest.mark.parametrize("frozen", [frozenset(), frozenset({"embed.W_E", "blocks.1.attn.W_K"})])
def test_training_follows_torch_adamw(small, frozen):
    kernel, weights, tokens, labels = small
    rng = np.random.default_rng(6)
    batches = [rng.integers(len(tokens), size=size) for size in (8, 1, 13, 40, 8, 8, 5, 21)]
    rates = np.linspace(1e-2, 1e-3, len(batches))
    settings = {"betas": (0.8, 0.95), "eps": 1e-6, "weight_decay": 0.3}
    state = fresh_state(weights)
    losses = train(kernel, state, tokens, labels, batches, rates, frozen=frozen, **settings)

    leaves = {
        n: torch.tensor(t).double().requires_grad_(n not in frozen) for n, t in weights.items()
    }
    optimiser = torch.optim.AdamW(leaves.values(), **settings)
    for batch, rate, found in zip(batches, rates, losses, strict=True):
        optimiser.param_groups[0]["lr"] = rate
        optimiser.zero_grad()
        loss = reference_loss(leaves, tokens[batch], labels[batch])
        loss.backward()
        optimiser.step()
        assert found == pytest.approx(loss.item(), rel=1e-5)
    for name, leaf in leaves.items():
        weight, first, second = (part[name] for part in state)
        if name in frozen:
            assert np.array_equal(weight, weights[name])
            assert not first.any()
            assert not second.any()
        else:
            assert error(weight - weights[name], leaf.detach().numpy() - weights[name]) < 1e-4
            assert error(first, optimiser.state[leaf]["exp_avg"].numpy()) < 1e-4
            assert error(second, optimiser.state[leaf]["exp_avg_sq"].numpy()) < 1e-4


def test_results_do_not_depend_on_how_steps_are_split_or_on_earlier_calls():
    size, tokens, labels = random_task(30, 21, 11, seed=7)
    kernel, weights = Kernel(Sizes(*size, 3, 10, 7)), fresh_weights((*size, 3, 10, 7))
    batches = np.random.default_rng(8).integers(len(tokens), size=(9, 6))
    at_once, in_parts = fresh_state(weights), fresh_state(weights)
    expected = train(Kernel(Sizes(*size, 3, 10, 7)), at_once, tokens, labels, batches)
    losses = []
    for start, end in [(0, 1), (1, 1), (1, 5), (5, 9)]:
        poison = {name: np.full_like(tensor, np.nan) for name, tensor in weights.items()}
        train(kernel, fresh_state(poison), tokens, labels, [np.arange(len(tokens))] * 2)
        losses.extend(train(kernel, in_parts, tokens, labels, batches[start:end], step=start))
    assert np.array_equal(losses, expected)
    for found, wanted in zip(in_parts, at_once, strict=True):
        assert np.array_equal(whole(found), whole(wanted))


def test_a_diverged_run_returns_non_finite_losses(small):
    kernel, weights, tokens, labels = small
    losses = train(kernel, fresh_state(weights), tokens, labels, [np.arange(8)] * 6, rate=1e12)
    assert np.isfinite(losses[0])
    assert not np.isfinite(losses[-1])


def test_denormals_work_again_afterwards(small):
    kernel, *arguments = small
    kernel_gradients(kernel, *arguments)
    assert (np.float32(1e-30) * np.float32(1e-10)).view(np.int32) != 0


@pytest.mark.parametrize(
    ("array", "value", "message"),
    [
        ("tokens", 9, r"token 9 at position 4 \(sequence 7\)"),
        ("tokens", -1, "token -1 "),
        ("labels", 9, r"label 9 at position 4 \(sequence 7\)"),
        ("labels", -2, "label -2 "),
    ],
)
def test_bad_tokens_and_labels_are_named_and_nothing_is_updated(small, array, value, message):
    kernel, weights, tokens, labels = small
    {"tokens": tokens, "labels": labels}[array][7, 4] = value
    with pytest.raises(ValueError, match=message):
        kernel_gradients(kernel, weights, tokens, labels)
    state = fresh_state(weights)
    with pytest.raises(ValueError, match=message):
        train(kernel, state, tokens, labels, [np.array([0, 1]), np.array([9, 7])])
    assert np.array_equal(whole(state[0]), whole(weights))


def test_bad_arguments_are_named(small):
    kernel, weights, tokens, labels = small
    state, batches = fresh_state(weights), [np.arange(4)]
    with pytest.raises(IndexError, match="index 40"):
        train(kernel, state, tokens, labels, [np.array([40])])
    with pytest.raises(ValueError, match="tokens must be int16"):
        kernel_gradients(kernel, weights, tokens.astype(np.int64), labels)
    with pytest.raises(ValueError, match="labels must be int16"):
        kernel_gradients(kernel, weights, tokens, labels[:, :-1])
    with pytest.raises(ValueError, match=r"embed\.W_E must be float32"):
        kernel_gradients(kernel, weights | {"embed.W_E": weights["embed.W_E"][:1]}, tokens, labels)
    with pytest.raises(ValueError, match="b_Q"):
        kernel_gradients(kernel, weights | {"blocks.0.attn.b_Q": np.zeros((2, 5))}, tokens, labels)
    with pytest.raises(ValueError, match=r"one lacks .*W_E"):
        train(kernel, (*state[:2], {}), tokens, labels, batches)
    with pytest.raises(ValueError, match="W_X"):
        train(kernel, state, tokens, labels, batches, frozen=frozenset({"W_X"}))


def test_scratch_bytes_measures_huge_shapes_without_allocating():
    assert scratch_bytes(Sizes(48, 9, 2, 32, 16)) < 2**21
    assert scratch_bytes(Sizes(4096, 70, 64, 4096, 4096)) > 2**40


@pytest.mark.parametrize(
    ("trials", "symbols", "d_head", "by_patterns"),
    [(12, 3, 16, False), (12, 3, 32, True), (120, 3, 32, False), (12, 50, 64, True)],
)
def test_only_wide_heads_on_short_sequences_go_by_patterns(trials, symbols, d_head, by_patterns):
    assert patterns_pay(4 * trials, 6 + symbols, 2, d_head) == by_patterns


@pytest.mark.parametrize("marked", ["not full", pytest.param("full", marks=pytest.mark.full)])
def test_all_of_this_holds_in_avx2_code(route, marked, in_avx2):
    in_avx2("-m", "pytest", __file__, "-q", "-k", f"{route.split()[1]} and not avx2", "-m", marked)
