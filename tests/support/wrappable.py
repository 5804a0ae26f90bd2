"""Small modules to wrap, and the plain way to patch them."""

import torch
from torch import nn

import gatescope as gs
from gatescope.patching import Job, Path, run_jobs

TASK = gs.ReferenceBack(trials=4)
V, T = len(TASK.vocabulary), TASK.context
PAIRS = TASK.sample(6, seed=1).edit("stored.register")
assert len(PAIRS) > 4
CLEAN, CORRUPT = (torch.tensor(x.tokens[x.sequence]).long() for x in (PAIRS.clean, PAIRS.corrupt))
AT = [1, 2, 5, 6, 9, 10, 13, 14, 18]
HERE = torch.isin(torch.arange(T), torch.tensor(AT))[:, None]
AB = {"write": "a", "read": "b"}


class Net(nn.Module):
    """An embedding, then `body(net, embedded)`, then a readout."""

    def __init__(self, body, width=8, logits=V, **modules):
        super().__init__()
        self.embed, self.out, self.body = nn.Embedding(V, width), nn.Linear(width, logits), body
        for name, module in modules.items():
            self.add_module(name, module)

    def forward(self, tokens):
        return self.out(self.body(self, self.embed(tokens)))


def gated(body=None, **options):
    """Two gates of her own, of which the second is downstream of the first."""
    usual = lambda net, x: net.b(memory := (net.a(x).sigmoid() * x).cumsum(1)) * memory  # noqa: E731
    width = options.get("width", 8)
    modules = {"a": nn.Linear(width, width), "b": nn.Linear(width, width)}
    return Net(body or usual, **modules | options)


def recurrent(kind=nn.GRU, width=8, batch_first=True, **options):
    def body(net, x):
        return net.rnn(x)[0] if batch_first else net.rnn(x.transpose(0, 1))[0].transpose(0, 1)

    return Net(body, rnn=kind(8, width, batch_first=batch_first, **options))


def encoder(batch_first=True, causal=True, **options):
    def body(net, x):
        mask = nn.Transformer.generate_square_subsequent_mask(x.shape[1]) if causal else None
        turn = (lambda y: y) if batch_first else (lambda y: y.transpose(0, 1))
        return turn(net.encoder(turn(x), mask))

    layer = nn.TransformerEncoderLayer(8, 2, 16, 0.3, batch_first=batch_first, **options)
    return Net(body, unused=layer, encoder=nn.TransformerEncoder(layer, 2, None, False))


def patched(model, receivers, at=AT, sender="drive", pairs=PAIRS):
    job = Job.patching(model, pairs, Path((sender,), tuple(receivers), at))
    return torch.tensor(run_jobs(model, [job])[0].logits)


def at_query(logits):
    return logits[range(len(PAIRS)), PAIRS.clean.query.tolist()]


@torch.no_grad()
def by_hooks(net, names, axis=1):
    """The plain way. With no `axis`, each call is a position."""
    saved = {name: [] for name in names}

    def record(name):
        return lambda module, given, output: saved[name].append(output.clone())

    def replace(name):
        def hook(module, given, output):
            step, theirs = T - len(saved[name]), saved[name].pop(0)
            if axis is None:
                return theirs if step in AT else output
            return output.index_copy(axis, at := torch.tensor(AT), theirs.index_select(axis, at))

        return hook

    for make, tokens in (record, CORRUPT), (replace, CLEAN):
        hooks = [net.get_submodule(name).register_forward_hook(make(name)) for name in names]
        logits = net(tokens)
        for hook in hooks:
            hook.remove()
    assert not torch.allclose(logits, net(CLEAN), atol=1e-3)
    return at_query(logits)
