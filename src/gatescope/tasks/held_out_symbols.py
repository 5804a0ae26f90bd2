"""How reference-back draws a sequence's symbols when registers meet different ones.

Symbols can be renamed only among those that the same registers meet and that may occur together, so
each such group is a pool of its own. A hand says how many symbols a sequence takes from each group.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from gatescope.errors import GatescopeError
from gatescope.tasks.drawing import MOST_VERSIONS
from gatescope.tasks.pools import Pool

Hand = tuple[int, ...]


class Kind(NamedTuple):
    slots: tuple[int, ...]
    suit: int


class Deck:
    """A sequence takes `size` of the symbols that are `met`: for each register, if `separate`.

    The symbols are dealt in turn into `suits`, and a sequence keeps to one suit.
    """

    def __init__(
        self,
        symbols: Sequence[str],
        met: Sequence[Sequence[str]],
        size: int,
        separate: bool,
        suits: int,
    ) -> None:
        self.size, self.separate, self.slots = size, separate, range(len(met))
        sets = [set(each) for each in met]
        self.groups: dict[Kind, list[str]] = {}
        for index, symbol in enumerate(symbols):
            slots = tuple(slot for slot in self.slots if symbol in sets[slot])
            self.groups.setdefault(Kind(slots, index % suits), []).append(symbol)
        self.most = tuple(min(size, len(g)) if kind.slots else 0 for kind, g in self.groups.items())

    def pools(self, hand: Hand) -> list[Pool]:
        """With no hand, each pool gives as many symbols as it can."""
        counts = zip(self.groups.values(), hand or self.most, strict=True)
        return [Pool(tuple(group), count) for group, count in counts]

    def check(self, pools: Sequence[Pool]) -> None:
        """A subclass's own pool must not rename a symbol into a register that never meets it."""
        for pool in pools:
            if sum(not set(group).isdisjoint(pool.tokens) for group in self.groups.values()) > 1:
                raise GatescopeError(
                    "symbol_pools would rename held-out or separate symbols into other registers: "
                    "use reference-back's setting `pool` instead"
                )

    @cached_property
    def hands(self) -> dict[Hand, float]:
        """Every set of symbols is as likely, of those that give each register two or more."""
        if self.separate:
            return {self.most: 1}
        size = min(self.size, sum(self.most))
        ways = list(itertools.islice(self._ways(size), MOST_VERSIONS + 1))
        if len(ways) > MOST_VERSIONS:
            raise GatescopeError(
                f"held_out_pairs sorts the pool into {len(self.groups)} groups, from which {size} "
                f"symbols can be drawn in over {MOST_VERSIONS:,} ways: use fewer registers or "
                "symbols"
            )
        hands = [hand for hand in ways if all(self._count(hand, slot) >= 2 for slot in self.slots)]
        for number, (kind, group) in enumerate(self.groups.items()):
            if kind.slots and not any(hand[number] for hand in hands):
                raise GatescopeError(
                    f"with these held_out_pairs, no {size} symbols that include {group[0]} leave "
                    "each register the two that it needs: raise symbols, or lower held_out_pairs"
                )
        sizes = [len(group) for group in self.groups.values()]
        counts = {hand: math.prod(map(math.comb, sizes, hand)) for hand in hands}
        return {hand: count / max(counts.values()) for hand, count in counts.items()}

    def _ways(self, size: int) -> Iterator[Hand]:
        for suit in dict.fromkeys(kind.suit for kind in self.groups):
            limits = zip(self.groups, self.most, strict=True)
            yield from _ways(tuple(most * (kind.suit == suit) for kind, most in limits), size)

    def _count(self, hand: Hand, slot: int) -> int:
        return sum(n for kind, n in zip(self.groups, hand, strict=True) if slot in kind.slots)


def _ways(most: Hand, total: int) -> Iterator[Hand]:
    """The counts, each within its limit, that add up to `total`."""
    if not most:
        yield ()
        return
    for count in range(max(0, total - sum(most[1:])), min(most[0], total) + 1):
        for rest in _ways(most[1:], total - count):
            yield count, *rest
