"""A model's circuit and mechanism in sentences, for the report and the terminal."""

import pandas as pd

from gatescope.analysis.circuits.account import Circuit
from gatescope.analysis.mechanism.account import Mechanism
from gatescope.analysis.mechanism.leads import HOLDS_FROM, fails_from
from gatescope.analysis.mechanism.mistakes import ALL
from gatescope.analysis.mechanism.strategies import AS_AUDITED, NEEDED_FROM
from gatescope.reports.phrases import count, fixed, listing, percent, proportion, words

RIVALS = {
    "overwritten": "the store that it overwrote",
    "other": "another slot's store",
    "ignored": "the last ignored trial",
}


class ExplainedCircuit(Circuit):
    """A circuit's tables, which `explanation` sums up in words."""

    @property
    def explanation(self) -> str:
        """How large the circuit is, and how much of the behaviour survives in it."""
        return survival(self.survival)


class ExplainedMechanism(Mechanism):
    """A mechanism's tables, which `explanation` sums up in words."""

    @property
    def explanation(self) -> str:
        """The tables in sentences, under headings."""
        parts = {
            "Strategy": [strategy(self.strategy.iloc[0])],
            "Heads": heads(self.heads),
            "How the stored trial wins": leads(self.leads),
            "Where the latest store stops winning": recency(self.recency),
            "Poor markers": instead(self.instead),
            "Errors": [mistakes(self.mistakes)],
        }
        return "\n\n".join("\n- ".join([title, *said]) for title, said in parts.items() if said)


def survival(table: pd.DataFrame) -> str:
    rows = table.set_index("measure")
    accuracy = rows["value"].map(lambda value: percent(value, 1))
    found = (
        f"The circuit has {rows['edges'].iloc[0]} of {rows['of'].iloc[0]} edges. With all else "
        f"resampled it scores {accuracy['circuit']} on test, against {accuracy['model']} for the "
        f"whole model and {accuracy['no edge']} for no edge"
    )
    if "survives" not in rows.index:
        return f"{found}: the model's answers do not depend on its input."
    low, high = (percent(rows.loc["survives", end], 1) for end in ("low", "high"))
    return f"{found}: {accuracy['survives']} of the behaviour survives ({low} to {high})."


def strategy(row: pd.Series) -> str:
    if not row["learnt"]:
        return "It has not learnt the task, so it has no strategy, and its effects may be noise."
    return (
        f"A store is marked in {row['store_in']}, and its content acts through "
        f"{row['content_by']}. The answer needs {count(row['reading_heads'], 'head')} of layer "
        f"{row['layer']}, which reads it, and {count(row['other_heads'], 'other')}."
    )


def heads(table: pd.DataFrame) -> list[str]:
    sentences = []
    for row in table.itertuples():
        does = [f"carries {row.carries}"] if row.carries else []
        does += [f"attends to {row.reads}"] if row.reads else []
        cost = f"costs {100 * row.value:.0f} points of accuracy" if row.value >= NEEDED_FROM else ""
        sentences.append(
            f"{row.head} {'; it '.join(does) or 'carries no edit'}. "
            f"Resampling it {cost or 'costs next to nothing'}."
        )
    return sentences


def leads(table: pd.DataFrame) -> list[str]:
    sentences = []
    for (head, rival), rows in table.groupby(["head", "rival"], sort=False) if len(table) else ():
        if (rows["value"] == 0).all():
            continue
        largest, total = rows.nlargest(2, "value"), round(rows["value"].sum(), 1)
        named = largest[largest["value"] >= largest["value"].iloc[0] / 4].round({"value": 1})
        parts = [
            f"{fixed(row.value, 1)} from the query's {row.query} with the key's {row.key}"
            for row in named.itertuples()
        ]
        # Other parts may work against the lead, so the named ones alone can exceed it.
        if parts and (rest := round(total - named["value"].sum(), 1)):
            parts.append(f"{fixed(rest, 1)} from all other parts")
        lead = f"In {head} it leads {RIVALS[rival]} by {fixed(total, 1)}"
        sentences.append(f"{lead}: {listing(parts)}." if parts else f"{lead}.")
    return sentences


def recency(table: pd.DataFrame) -> list[str]:
    if table.empty:
        return []
    sentences, heads = [], table[table["by"] == "distance"].groupby("head", sort=False)
    for head, rows in heads:
        if (rows["value"] != 0).any():
            share = rows["wins"] @ rows["n"] / rows["n"].sum()
            wins = f"{head} prefers it in {percent(share, 0)} of cases"
            unclear = rows.loc[~(rows["low"] > 0), "level"]
            fades = f"is first in doubt at distance {unclear.iloc[0]}" if len(unclear) else "holds"
            sentences.append(f"{wins}, and its lead {fades}.")
    if (level := fails_from(rows)) is not None:
        last = f"The answer is first right in under {HOLDS_FROM:.0%} at distance {level}."
    else:
        until = rows["level"].iloc[-1].rpartition(" ")[2]
        last = f"The answer fails at no distance that occurs, up to {until} trials."
    return [*sentences, last]


def instead(table: pd.DataFrame) -> list[str]:
    sentences = []
    for marker, rows in table.groupby("marker", sort=False) if len(table) else ():
        enough = rows[rows["enough"]]
        if rows["success"].isna().all():
            one_way = "has no score, since all its pairs flip one way: try more sequences"
            sentences.append(f"{words(marker).capitalize()} {one_way}.")
        elif enough.empty or enough["patch"].iloc[0] != AS_AUDITED:
            poor = f"{words(marker).capitalize()} scores {proportion(rows['success'].iloc[0])}"
            if enough.empty:
                whole = proportion(rows["success"].iloc[-1])
                sentences.append(f"{poor}, and the whole edit only {whole}.")
            else:
                patch, success = enough[["patch", "success"]].iloc[0]
                sentences.append(f"{poor}, and {proportion(success)} {patch}.")
    return sentences


def mistakes(table: pd.DataFrame) -> str:
    rows = table.set_index("kind")
    errors, asked = int(rows.loc[ALL, "errors"]), int(rows.loc[ALL, "n"])
    if not errors:
        return f"It makes no error in {asked:,} test trials."
    worst = rows.drop(ALL).nlargest(2, "value")
    kinds = [
        f"{row.Index} ({percent(row.value, 1)}, {count(row.errors, 'error')})"
        for row in worst.itertuples()
    ]
    made = f"It makes {count(errors, 'error')} in {asked:,} test trials."
    return f"{made} The rate is highest for {listing(kinds)}."
