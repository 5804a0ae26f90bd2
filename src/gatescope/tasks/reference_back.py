"""Reference-back (Rac-Lubashevsky and Frank 2021), in the text form of Traylor et al. 2024."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property, partial
from typing import Annotated, Any, ClassVar

import numpy as np

from gatescope.errors import GatescopeError
from gatescope.settings import Checked, Within, check_count
from gatescope.tasks.base import Baseline, Condition, Odds, Outcome, Task, Trial
from gatescope.tasks.edits import Edit, Marker
from gatescope.tasks.held_out_symbols import Deck, Hand
from gatescope.tasks.pools import Pool
from gatescope.tasks.trials import Trials

# A register holds a symbol, nothing yet, or a hidden one: then, the symbols that it may be.
Contents = tuple[str | frozenset[str] | None, ...]


@dataclass(frozen=True)
class ReferenceBack(Checked, Task):
    """Does the register hold the symbol? After the answer, a `store` trial puts it there.

    One unscored store per register opens a sequence, and `trials` scored ones follow. With a
    `pool`, each sequence draws its `symbols` from that many, or from one of its `symbol_groups`.
    """

    registers: Annotated[int, Within(1, 64)] = 2
    symbols: Annotated[int, Within(2, 512)] = 3
    trials: Annotated[int, Within(1, 1000)] = 10
    ignore_rate: Annotated[float, Within(0, 1)] = 1 / 2
    same_rate: Annotated[float, Within(0, 1)] = 1 / 3
    opening: Annotated[str, ("ordered", "shuffled", "hidden")] = "ordered"
    hide_answers: bool = False
    separate_symbols: bool = False
    held_out_symbols: int = 0
    held_out_pairs: int = 0
    pool: Annotated[int, Within(0, 1000)] = 0
    _: KW_ONLY
    symbol_groups: Annotated[int, Within(1, 64)] = 1

    name: ClassVar[str] = "reference-back"
    aliases: ClassVar[Mapping[str, str]] = {"different": "diff"}
    _hand: ClassVar[Hand] = ()  # drawn for each sequence, if there is a choice

    def __post_init__(self) -> None:
        super().__post_init__()
        if 0 < self.pool < self.symbols:
            raise GatescopeError(
                f"a sequence cannot draw {self.symbols} symbols from a pool of {self.pool}: "
                f"make pool at least {self.symbols}, or 0 for none"
            )
        # Each register needs two symbols in training, or `diff` could never occur.
        spare = self._choice - 2
        check_count("held_out_symbols", self.held_out_symbols, 0, spare)
        check_count("held_out_pairs", self.held_out_pairs, 0, spare - self.held_out_symbols)
        if self.symbol_groups > 1 and self.separate_symbols:
            raise GatescopeError("symbol_groups divides a shared pool: drop separate_symbols")
        needed = self.symbol_groups * self.symbols + self.held_out_symbols
        if self.symbol_groups > 1 and self.pool < needed:
            raise GatescopeError(
                f"each of {self.symbol_groups} symbol_groups needs {self.symbols} symbols to draw: "
                f"make pool at least {needed}"
            )
        if self.opening == "hidden" and self.hide_answers:
            raise GatescopeError("a hidden opening needs its answers shown: drop hide_answers")
        self.check_size()
        kept_apart = self.separate_symbols or self.symbol_groups > 1
        if self.held_out_symbols or self.held_out_pairs or kept_apart:
            self._deck.check(self.symbol_pools())
        # This also refuses held-out pairs that leave no hand to draw.
        if self._draws_hands and "_hand" not in self.sequence_odds():
            setting = "held_out_pairs" if self.held_out_pairs else "symbol_groups"
            raise GatescopeError(
                f"{setting} with a pool is drawn by reference-back's own sequence_odds: "
                "add **super().sequence_odds() to yours"
            )

    @cached_property
    def fields(self) -> Mapping[str, tuple[str, ...]]:
        sets = self.registers if self.separate_symbols else 1
        return {
            "instruction": ("store", "ignore"),
            "register": tuple(f"Reg{index}" for index in range(self.registers)),
            "symbol": tuple(f"Sym{index}" for index in range(self._choice * sets)),
            "answer": ("?",) if self.hide_answers else self.answers,
        }

    @property
    def answers(self) -> tuple[str, ...]:
        return "same", "diff"

    @property
    def length(self) -> int:
        return self._opening_trials + self.trials

    def start(self) -> Contents:
        hidden = self.opening == "hidden"
        return tuple(frozenset(met) if hidden else None for met in self._met)

    def symbol_pools(self) -> Sequence[Pool]:
        return self._deck.pools(self._hand) if self.pool else ()

    def sequence_odds(self) -> Mapping[str, Mapping[Any, float]]:
        return {"_hand": self._deck.hands} if self._draws_hands else {}

    def odds(self, state: Contents, index: int, field: str, drawn: Trial) -> Odds:
        if field == "instruction":
            if index < self._opening_trials:
                return {"store": 1}
            return {"ignore": self.ignore_rate, "store": 1 - self.ignore_rate}
        if field == "register":
            empty = [f"Reg{slot}" for slot, held in enumerate(state) if held is None]
            return dict.fromkeys(empty[:1] if self.opening == "ordered" else empty, 1) or None
        slot = self._slot(drawn[1])
        held, symbols = state[slot], self._drawn[slot]
        if field == "symbol":
            if isinstance(held, str):
                return dict.fromkeys(symbols, self._other_rate(symbols)) | {held: self.same_rate}
            return {s: sum(self._answer_odds(held, symbols, s).values()) for s in symbols}
        if self.hide_answers or isinstance(held, str):
            return None
        return self._answer_odds(held, symbols, drawn[2])

    def step(self, state: Contents, trial: Trial) -> tuple[Contents, Outcome]:
        instruction, register, symbol, shown = trial
        slot = self._slot(register)
        held = state[slot]
        if held is None:
            outcome = Outcome(reads=register)
        elif isinstance(held, str) or symbol not in held or len(held) == 1:
            outcome = Outcome("same" if held in (symbol, {symbol}) else "diff", register)
        else:
            outcome = Outcome(shown, register, by_chance=True)
            held = frozenset([symbol]) if shown == "same" else held - {symbol}
        if instruction == "store":
            held, outcome = symbol, outcome._replace(writes=register)
        return (*state[:slot], held, *state[slot + 1 :]), outcome

    def markers(self) -> Mapping[str, Marker]:
        markers = {
            "input_gating": Marker((Edit("stored.instruction", to="ignore"),), "write", "stored")
        }
        if self.registers > 1:
            markers["role_addressing"] = Marker((Edit("stored.register"),), "write", "stored")
            markers["output_gating"] = Marker((Edit("target.register"),), "read", "target.query")
        return markers

    def baselines(self) -> Mapping[str, Baseline]:
        return {"store-heuristic": self._store_heuristic}

    def conditions(self) -> Mapping[str, Condition]:
        conditions = {
            "sparse stores": Condition(replace(self, ignore_rate=0.9)),
            "dense stores": Condition(replace(self, ignore_rate=0.1)),
            "lure: just ignored": Condition(self, self._just_ignored),
            "lure: overwritten": Condition(self, partial(self._lured, "overwritten")),
            "lure: other register": Condition(self, partial(self._lured, "other")),
        }
        if self.held_out_symbols:
            conditions["held-out symbols"] = Condition(
                replace(self, held_out_symbols=0, held_out_pairs=0), partial(self._novel, False)
            )
        if self.held_out_pairs:
            whole = replace(self, held_out_pairs=0)
            conditions["held-out pairs"] = Condition(whole, partial(self._novel, True))
        if self.symbol_groups > 1:
            mixed = replace(self, symbol_groups=1)
            conditions["held-out combinations"] = Condition(mixed, self._spans_groups)
        return conditions

    def spoilt_by(self, other: Task) -> list[str]:
        if not isinstance(other, ReferenceBack):
            return super().spoilt_by(other)
        met, shown = (list(map(set, each._met)) for each in (self, other))
        known = [set(each) for each in replace(self, held_out_pairs=0)._met]
        new = set(self.fields["symbol"]).difference(*known)
        spoilt = {
            "held-out symbols": any(new & each for each in shown),
            "held-out pairs": any((k - m) & s for k, m, s in zip(known, met, shown, strict=False)),
            "held-out combinations": other.symbol_groups % self.symbol_groups,
        }
        added = self.conditions().keys() - ReferenceBack.conditions(self).keys()
        of_subclass = [name for name in super().spoilt_by(other) if name in added] if added else []
        return [name for name, is_spoilt in spoilt.items() if is_spoilt] + of_subclass

    @property
    def _draws_hands(self) -> bool:
        return bool(self.pool and self.held_out_pairs) or self.symbol_groups > 1

    @property
    def _opening_trials(self) -> int:
        return 0 if self.opening == "hidden" else self.registers

    @property
    def _choice(self) -> int:
        """How many symbols a register could meet, were none held out."""
        return self.pool or self.symbols

    @cached_property
    def _met(self) -> list[tuple[str, ...]]:
        """The symbols that each register meets in training.

        The last symbols are the held-out ones. Of the rest, register r lacks those from the r-th
        on, so that the other registers can still show them.
        """
        met, seen = [], self._choice - self.held_out_symbols
        for slot in range(self.registers):
            first = slot * self._choice * self.separate_symbols
            lacks = {(slot * self.held_out_pairs + n) % seen for n in range(self.held_out_pairs)}
            met.append(tuple(f"Sym{first + n}" for n in range(seen) if n not in lacks))
        return met

    @cached_property
    def _deck(self) -> Deck:
        symbols = self.fields["symbol"]
        return Deck(symbols, self._met, self.symbols, self.separate_symbols, self.symbol_groups)

    @cached_property
    def _drawn(self) -> list[tuple[str, ...]]:
        """The symbols that each register is drawn with: those of a pool are stand-ins."""
        unused = {s for pool in self.symbol_pools() for s in pool.rest}
        return [tuple(s for s in met if s not in unused) for met in self._met]

    def _slot(self, register: str) -> int:
        return self.fields["register"].index(register)

    def _other_rate(self, symbols: tuple[str, ...]) -> float:
        return (1 - self.same_rate) / (len(symbols) - 1)

    def _answer_odds(
        self, possible: frozenset[str] | None, symbols: tuple[str, ...], symbol: str
    ) -> Mapping[str, float]:
        """The joint odds of a symbol and its answer, for contents that have not been seen."""
        left = symbols if possible is None else possible.intersection(symbols)
        matches = int(symbol in left)
        others = len(left) - matches
        return {"same": matches * self.same_rate, "diff": others * self._other_rate(symbols)}

    def _store_heuristic(self, trials: Trials) -> np.ndarray:
        """`same` if any earlier trial stored this symbol in this register."""
        store, same, diff = self.ids(["store", "same", "diff"]).tolist()
        history = trials.tokens.reshape(len(trials.tokens), -1, self.width)[trials.sequence]
        target = history[np.arange(len(trials)), trials.trial]
        matches = (history[:, :, 1:3] == target[:, None, 1:3]).all(2)
        was_stored = (matches & (history[:, :, 0] == store) & trials.earlier()).any(1)
        return np.where(was_stored, same, diff)

    def _lured(self, role: str, trials: Trials) -> np.ndarray:
        """The answer is `diff`, though the trial with this role shows the target's symbol."""
        repeats = trials.token(f"{role}.symbol") == trials.token("target.symbol")
        return repeats & (trials.answer == self.ids(["diff"]))

    def _just_ignored(self, trials: Trials) -> np.ndarray:
        ignored = trials.token("previous.instruction") == self.ids(["ignore"])
        return ignored & self._lured("previous", trials)

    def _novel(self, pairs: bool, trials: Trials) -> np.ndarray:
        """The target or its stored trial shows what training never did: a symbol, or a pair."""
        met = self._met if pairs else replace(self, held_out_pairs=0)._met
        trained = np.ones((len(self.vocabulary), len(self.vocabulary) + 1), dtype=bool)
        for register, symbols in zip(self.ids(self.fields["register"]), met, strict=True):
            trained[register, :-1] = np.isin(self.vocabulary, symbols)
        register = trials.token("target.register")
        seen = [trained[register, trials.token(f"{role}.symbol")] for role in ("target", "stored")]
        return ~(seen[0] & seen[1])

    def _spans_groups(self, trials: Trials) -> np.ndarray:
        """An earlier trial shows a symbol that training never showed beside the target's."""
        group = np.zeros(len(self.vocabulary), dtype=int)
        group[self.ids(self.fields["symbol"])] = np.arange(self.pool) % self.symbol_groups
        shown = group[trials.tokens[trials.sequence, 2 :: self.width]]
        return ((shown != group[trials.token("target.symbol")][:, None]) & trials.earlier()).any(1)
