"""What both routes share of layer 1, which is computed at the `count` scored positions only."""

import math

from .layout import Matrix, Workspace
from .matrices import at, row
from .products import (
    ADD,
    CAUSAL_A,
    SET,
    copy_rows,
    multiply,
    multiply_transposed,
)
from .softmax import softmax
from .vectors import stage


@stage
def of_head(w: Workspace, m: Matrix, h: int) -> Matrix:
    """`m[h::heads]`, whose rows are listed again after all those of `m`."""
    return at(m, (w.heads + h) * w.positions, 0)


@stage
def match_backward(
    w: Workspace,
    add: bool,
    d_matches: Matrix,
    seen: Matrix,
    d_seen: Matrix,
    length: int,
    count: int,
) -> None:
    """Back through each query's product with the `key1` columns of each row of `seen`."""
    head, reach = w.head_width, w.scored
    for h in range(w.heads):
        queries, d_queries = at(w.asked, 0, h * head), at(w.d_asked, 0, h * head)
        keys, d_keys = at(seen, 0, w.key1 + h * head), at(d_seen, 0, w.key1 + h * head)
        own = of_head(w, d_matches, h)
        multiply(d_queries, add, own, keys, count, head, length, CAUSAL_A, reach)
        multiply_transposed(d_keys, ADD, own, queries, length, head, count, CAUSAL_A, reach)


@stage
def cross_entropy(w: Workspace, count: int, share: float) -> float:
    """Return the summed loss, and set the logits' gradient for `share` times that."""
    logits, d_logits, last = at(w.asked, 0, w.width), at(w.d_asked, 0, w.width), w.vocabulary - 1
    for i in range(count):
        row(logits, i)[last] = 0  # the pivot's
    copy_rows(d_logits, SET, logits, count, w.vocabulary)
    softmax(d_logits, count, 0, w.last_logit, 1.0)
    loss = 0.0
    for i in range(count):
        line, p, right = row(logits, i), row(d_logits, i), w.answers[i]
        # On a trained model p - 1 cancels to nothing, so sum the other probabilities instead.
        p_right, p[right], wrong = p[right], 0, 0.0
        for j in range(last + 1):
            wrong += p[j]
        if p_right > 1e-30:
            loss -= math.log1p(-wrong) if wrong < 0.5 else math.log(p_right)
        else:  # it may have underflowed, so measure from the likeliest token
            best = 0
            for j in range(last + 1):
                best = j if p[j] > p[best] else best
            loss += line[best] - line[right] - math.log(p[best])
        p[right], p[last] = -wrong, 0
        for j in range(last):
            p[j] *= share
    return loss
