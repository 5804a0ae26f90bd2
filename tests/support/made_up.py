"""Made-up people who saw symbols, and likeness in plain loops to check the package's against."""

import random
from dataclasses import replace

import numpy as np
import pandas as pd
import torch

import gatescope as gs
from gatescope.models.kinds.leaky_gate import PARAMETERS
from gatescope.models.population import Population
from gatescope.people.seen import read_seen

PEOPLES_TASK = {"registers": 1, "symbols": 2, "same_rate": 0.5, "hide_answers": True}
GROUP = Population(30, 9000, 600.0, 0.2, 0.2, 0.05, 0.2, 0.3, 0.25)
TRUTH = {"miss": 0.15, "leak": 0.1, "confidence": 3.0, "bias": 0.3, "type_pull": 0.4}
TRUTH |= {"opening": 0.1, "closing": 0.06, "updating": 0.12, "substitution": 0.15, "doubt": 0.25}


def people(count=6, blocks=2, trials=40, registers=("",), symbols="XO", seed=0):
    """Their times and errors are noise. A block opens with a reference trial for each register."""
    rng, rows = random.Random(seed), []
    for person in range(count):
        for block in range(blocks):
            held = {}
            for trial in range(trials):
                opens = trial < len(registers)
                register = registers[trial] if opens else rng.choice(registers)
                symbol, stores = rng.choice(symbols), opens or rng.random() < 0.5
                rows.append(
                    {
                        "participant": f"p{person:02}",
                        "block": block,
                        "trial": trial,
                        "trial_type": "reference" if stores else "comparison",
                        "register": register,
                        "symbol": symbol,
                        "match": "" if opens else ("different", "same")[held[register] == symbol],
                        "correct": int(rng.random() < 0.85),
                        "rt": round((600 + 40 * person) * rng.lognormvariate(0, 0.2), 3),
                    }
                )
                held |= {register: symbol} if stores else {}
    table = pd.DataFrame(rows)
    return table if registers[0] else table.drop(columns="register")


def sharing(count, lists=1, **size):
    """People who take turns at so many lists. The column `shown` numbers the lists' trials."""
    table = people(count, **size)
    length = len(table) // count
    shown = np.arange(len(table)) % (length * lists)
    own = table[["participant", "correct", "rt"]]
    return table.iloc[shown].reset_index(drop=True).assign(**own, shown=shown)


def network(architecture, seed=0, **task):
    task = gs.ReferenceBack(**PEOPLES_TASK | task)
    return architecture.build(task, architecture.initial_weights(task, np.random.default_rng(seed)))


def leaky_gate(weights=TRUTH, **task):
    """As if it had been fitted to people. The weights that are not given are 0."""
    tensors = {name: torch.tensor([float(weights.get(name, 0))]) for name in PARAMETERS}
    model = gs.LeakyGate().build(gs.ReferenceBack(**PEOPLES_TASK | task), tensors)
    return replace(model, population=GROUP, past=())


def doing(task, count=6, blocks=4, seed=0):
    """People whose times and errors on any task are noise."""
    table = gs.trial_list(task, count=count * blocks).drop(columns="tokens")
    rng, (person, block) = np.random.default_rng(seed), divmod(table["block"] - 1, blocks)
    right, rt = rng.random(len(table)) < 0.85, 600 * rng.lognormal(0, 0.2, len(table))
    return table.assign(participant=person, block=block, correct=right * 1, rt=rt.round(3))


def seen_by(table, task=None, **options):
    return read_seen(task or gs.ReferenceBack(), table, options)


def plain_margins(model, table, window=None):
    """For each row with a right answer, from the text of its own sequence."""
    texts, rows = [], []
    for _, block in table.groupby(["participant", "block"]):
        trials = block.assign(register=block.get("register", "")).to_dict("records")
        symbols, registers = (
            list(dict.fromkeys(t[k] for t in trials)) for k in ("symbol", "register")
        )

        def said(trial, symbols=symbols, registers=registers):
            verb = "store" if trial["trial_type"] == "reference" else "ignore"
            answer = "?" if model.task.hide_answers else trial["match"][:4] or "diff"
            register, symbol = registers.index(trial["register"]), symbols.index(trial["symbol"])
            return f"{verb} Reg{register} Sym{symbol} {answer}"

        for index in range(len(registers), len(trials)):
            start = max(len(registers), index + 1 - (window or index))
            stored = {t["register"]: t for t in trials[:start] if t["trial_type"] == "reference"}
            words = [said(stored[register]) for register in registers]
            words += [said(t) for t in trials[start : index + 1]]
            texts.append(" ".join(words).rpartition(" ")[0])
            rows.append(block.index[index])
    same = gs.predict(model, texts, task={"trials": window or len(trials)})["logit_diff"]
    return pd.Series(same.to_numpy(float), rows) * np.where(table["match"][rows] == "same", 1, -1)


def with_times_of(model, table, window=None, strength=0.15):
    """The people are slower, and err more, where the model's margin is small."""
    margin = plain_margins(model, table, window)
    z = ((margin - margin.mean()) / margin.std()).reindex(table.index, fill_value=0)
    right = np.random.default_rng(0).random(len(z)) < 1 / (1 + np.exp(-2 - z))
    return table.assign(rt=table["rt"] * np.exp(-strength * z), correct=right.astype(int))


def with_histories(table, length):
    """The rows of one register that have a whole history."""
    before = [table.groupby(["participant", "block"]).shift(back) for back in range(1, length)]
    parts = [table["trial_type"], table["match"]]
    parts += [x for b in before for x in (b["trial_type"], b["symbol"] == table["symbol"])]
    known = table.assign(history=[str(each) for each in zip(*parts, strict=True)])
    return known[before[-1]["trial_type"].notna()]


def plain_likeness(table, observed, plain, links=()):
    """`plain` names columns that are all fitted, and `links` those of which the best is."""
    table = table.assign(observed=observed, place=table.groupby("participant").cumcount() + 1)
    table = table.dropna(subset="observed")
    table = table[table.groupby("history")["participant"].transform("nunique") > 1].copy()
    columns = ["observed", *plain, *links]
    for _, rows in table.groupby("participant"):
        trend = np.column_stack([np.ones(len(rows)), np.log(rows["place"]), rows["place"]])
        table.loc[rows.index, columns] -= trend @ np.linalg.lstsq(trend, rows[columns])[0]
    fold = pd.factorize(table["participant"], sort=True)[0] % 5
    for each in set(fold):
        train, fits = table[fold != each], []
        for names in [list(plain), *([*plain, link] for link in links)]:
            weights = np.linalg.lstsq(train[names].to_numpy(float), train["observed"], 1e-7)[0]
            missed = ((train["observed"] - train[names] @ weights) ** 2).sum()
            if len(names) == len(plain) or weights[-1] > 0:
                fits.append((missed, names, weights))
        _, names, weights = min(fits, key=lambda fit: fit[0])
        expected = (table[names] @ weights).groupby(table["history"]).transform("mean")
        table.loc[fold == each, "expected"] = expected

    def explained(rows):
        saved = rows["observed"] ** 2 - (rows["observed"] - rows["expected"]) ** 2
        return saved.sum() / (rows.groupby("history")["observed"].transform("mean") ** 2).sum()

    others = (table[table["participant"] != name] for name in table["participant"].unique())
    return explained(table), np.array([explained(rows) for rows in others])
