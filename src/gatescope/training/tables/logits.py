"""The unembedding, once per step, and the loss, once per sequence.

A softmax ignores a constant added to its logits. So one token, the *pivot*, has its column of the
unembedding subtracted from the others and is then left out: nine tokens fit a narrow vector. The
last token takes the pivot's column, and the pivot's logit, zero, comes last.

Where the logits are no wider than a head, the unembedding is *folded* into layer 1's values, which
then add straight to the logits. Otherwise the heads' outputs are formed first.
"""

import math

from .lanes import LANES
from .layout import Workspace
from .matrices import at, cell, read, write
from .products import ADD, DENSE, SET, gather, multiply, multiply_transposed, transpose
from .softmax import softmax
from .stages import inlined, stage
from .vectors import lane_sum, splat


@inlined
def logit_column(w: Workspace, token: int) -> int:
    """Where a token stands among the logits. As a swap, this is its own inverse."""
    last = w.vocabulary - 1
    return last if token == w.pivot else w.pivot if token == last else token


@stage
def fold_unembedding(w: Workspace) -> None:
    """Derive the columns `value1` and `direct` of `readers`."""
    model, head, logits, rows = w.d_model, w.head_width, w.logit_width, w.diagonal
    full, relative = w.unembed, w.relative
    for j in range(w.vocabulary - 1):
        token, pivot = logit_column(w, j), w.pivot
        for i in range(w.bias + 1):
            cell(relative, i, j)[0] = cell(full, i, token)[0] - cell(full, i, pivot)[0]
    gather(at(w.readers, 0, w.direct), relative, rows, model, logits)
    multiply(w.head_logits, SET, w.w_o1, relative, w.width, logits, model, DENSE, rows)
    transpose(w.head_logits_t, w.head_logits, w.width, logits)
    if not w.folded:
        gather(at(w.readers, 0, w.value1), w.w_v1, rows, model, w.width)
        return
    for h in range(w.heads):
        folded = at(w.readers, 0, w.value1 + h * logits)
        w_v, head_logits = at(w.w_v1, 0, h * head), at(w.head_logits, h * head, 0)
        multiply(folded, SET, w_v, head_logits, model, logits, head, DENSE, rows)


@stage
def fold_unembedding_backward(w: Workspace) -> None:
    model, head, logits, rows = w.d_model, w.head_width, w.logit_width, w.diagonal
    if w.folded:
        for h in range(w.heads):
            d_folded = at(w.d_readers, 0, w.value1 + h * logits)
            d_w_v, head_logits_t = at(w.d_w_v1, 0, h * head), at(w.head_logits_t, 0, h * head)
            multiply(d_w_v, SET, d_folded, head_logits_t, model, head, logits, DENSE, rows)
            d_logits, w_v = at(w.d_head_logits, h * head, 0), at(w.w_v1, 0, h * head)
            multiply_transposed(d_logits, SET, w_v, d_folded, head, logits, model, DENSE, rows)
    else:
        gather(w.d_w_v1, at(w.d_readers, 0, w.value1), rows, model, w.width)
    d_full, d_relative, d_logits = w.d_unembed, w.d_relative, w.d_head_logits
    transpose(w.spare_t, w.relative, model, logits)
    multiply(w.d_w_o1, SET, d_logits, w.spare_t, w.width, model, logits, DENSE, rows)
    gather(d_relative, at(w.d_readers, 0, w.direct), rows, model, logits)
    multiply_transposed(d_relative, ADD, w.w_o1, d_logits, model, logits, w.width, DENSE, rows)
    for i in range(w.bias + 1):
        total = 0.0
        for j in range(w.vocabulary - 1):
            cell(d_full, i, logit_column(w, j))[0] = cell(d_relative, i, j)[0]
            total += cell(d_relative, i, j)[0]
        cell(d_full, i, w.pivot)[0] = -total


@stage
def _cross_entropy(w: Workspace, share: float) -> float:
    logits, p, last = at(w.asked, 0, w.width), at(w.d_asked, 0, w.width), w.vocabulary - 1
    gather(p, logits, w.diagonal, w.count, w.vocabulary)
    softmax(p, w.count, w.last_logit, 1.0)
    loss = 0.0
    for i in range(w.count):
        right = cell(p, i, w.answers[i])
        # On a trained model p - 1 cancels to nothing, so sum the other probabilities instead.
        p_right, right[0], others = right[0], 0, splat(0)
        for j in range(0, last + 1, LANES):
            others = others + read(p, i, j)
        wrong = lane_sum(others)
        if p_right > 1e-30:
            loss -= math.log1p(-wrong) if wrong < 0.5 else math.log(p_right)
        else:  # it may have underflowed, so measure from the likeliest token
            best = 0
            for j in range(last + 1):
                best = j if cell(p, i, j)[0] > cell(p, i, best)[0] else best
            gap = cell(logits, i, best)[0] - cell(logits, i, w.answers[i])[0]
            loss += gap - math.log(cell(p, i, best)[0])
        for j in range(0, last, LANES):
            write(p, i, j, read(p, i, j) * splat(share))
        right[0], cell(p, i, last)[0] = -wrong * share, 0
    return loss


@stage
def find_loss(w: Workspace, share: float) -> float:
    """Return the summed loss, and set the logits' and outputs' gradients for `share` times that."""
    if w.folded:
        return _cross_entropy(w, share)
    logits, d_logits = at(w.asked, 0, w.width), at(w.d_asked, 0, w.width)
    outputs, d_outputs = at(w.asked, 0, w.outputs), at(w.d_asked, 0, w.outputs)
    count, width, n, none = w.count, w.width, w.vocabulary - 1, w.diagonal
    multiply(logits, ADD, outputs, w.head_logits, count, n, width, DENSE, none)
    loss = _cross_entropy(w, share)
    multiply(d_outputs, SET, d_logits, w.head_logits_t, count, width, n, DENSE, none)
    multiply_transposed(w.d_head_logits, ADD, outputs, d_logits, width, n, count, DENSE, none)
    return loss
