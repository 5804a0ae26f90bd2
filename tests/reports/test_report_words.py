"""What the report says of the committed results: its opening, its claims, and no contradiction."""

import copy
import re
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from places import ROOT
from plain import interpret

import gatescope as gs
from gatescope.paper.claims import CLAIMS
from gatescope.reports import explanations, wording
from gatescope.reports.blocks import Section, Text
from gatescope.reports.examples import story, strip
from gatescope.reports.explorer.seeds import _featured
from gatescope.reports.figures.curves import figure4
from gatescope.reports.figures.scores import accuracy_against_gating
from gatescope.reports.measures import accuracy_chance, by_gating, gating_table
from gatescope.reports.phrases import percent, proportion
from gatescope.reports.sections import claims, comparison, seeds, subjects, training
from gatescope.reports.summary import picture, summarise
from gatescope.reports.terms import _MEANINGS, _SPOTTED_BY, explained
from gatescope.reports.view import views
from gatescope.store.results import read_results


@cache
def kept(name):
    return read_results(ROOT / "results" / name)


@cache
def view_of(name):
    return views(kept(name))[0]


def lines_of(row):
    return {name: (paper.text, ours.text) for name, paper, ours in row.cells[2].lines}


def test_the_answer_counts_claims_seeds_and_gates():
    results = copy.deepcopy(kept("pool"))
    for index, claim in enumerate(results.claims):
        claim["verdict"] = ["not replicated", "untestable", "replicated"][min(index // 2, 2)]
        if claim["id"] in ("input-gating", "output-gating"):
            claim["perfect_seeds"]["holds"] = 2 * (claim["id"] == "output-gating")
    results.tables["runs"]["accuracy"] = [1.0] * 3 + [np.nan] + [0.9] * 16
    assert summarise(results) == [
        "The paper holds in part: 14 of its 18 claims replicated, 2 did not and 2 could not be "
        "tested.",
        "We trained 20 models (seeds) that differ only in their random start, and 3 got every "
        "held-out trial right; 1 failed to train.",
        "Of the 3 perfect seeds, 2 passed our test for the paper's output gate, and none for its "
        "input gate.",
    ]


@pytest.mark.parametrize(
    ("verdict", "holds", "accuracy", "headline"),
    [
        ("replicated", 1, 1.0, "The paper holds: 18 of"),
        ("not replicated", 0, 1.0, "The paper's gates did not appear: 0 of"),
        ("untestable", 0, 1.0, "Too few seeds are perfect to judge the paper's gates: 0 of"),
        ("replicated", 0, 0.99999, "This is no fair test of the paper"),
    ],
)
def test_the_headline_follows_the_results(verdict, holds, accuracy, headline):
    pool = kept("pool")
    judged = [
        each | {"verdict": verdict, "perfect_seeds": {"holds": holds}} for each in pool.claims
    ]
    tables = {"runs": pool.tables["runs"].assign(accuracy=accuracy)}
    assert summarise(replace(pool, claims=judged, tables=tables))[0].startswith(headline)


def test_another_tasks_answer_gives_chance_and_the_audit():
    results = kept("flip-flop")
    solved, scored, gates = summarise(results)
    runs, audit = results.tables["runs"], results.tables["audit"].drop_duplicates("seed")
    assert solved.startswith(f"{(runs['accuracy'] == 1).sum()} of {len(runs)} models solved")
    assert scored.endswith(f"where chance is {audit['constant'].mean():.0%}.")
    assert sum(map(int, re.findall(r"\d+", gates.partition(",")[2]))) == len(audit)


def test_settings_whose_chance_differs_are_given_none():
    rows = pd.DataFrame({"setting": ["a", "b"], "measure": "majority_accuracy", "value": 0.5})
    assert accuracy_chance({"runs": rows, "baselines": rows}) == 0.5
    assert np.isnan(accuracy_chance({"runs": rows, "baselines": rows.assign(value=[0.5, 0.67])}))


def test_the_opening_picture_shows_the_seeds_that_the_answer_counts():
    view = view_of("paper")
    shown = picture(kept("paper"), [view]).data.query("perfect and value >= 0.95")
    holds = {claim["id"]: claim["perfect_seeds"] for claim in view.claims}
    assert shown["gate"].value_counts().to_dict() == {
        f"{gate} gating": holds[f"{gate}-gating"]["holds"] for gate in ("input", "output")
    }


def test_two_settings_with_claims_are_told_apart_in_the_opening():
    results = kept("short")
    plot, (headline, _, gates) = picture(results, views(results)), summarise(results)
    assert plot.data["gate"].nunique() == 4 and plot.data["chance"].isna().all()
    assert "chance" not in [text.get_text() for text in plot.figure.legends[0].texts]
    assert all("“sinusoidal”" in each and "“learned”" in each for each in (headline, gates))


def test_each_gate_of_the_opening_has_a_chance_level_of_its_own():
    view = view_of("pool")
    audit = view.tables["audit"]
    audit = audit.assign(constant=np.where(audit["measure"] == "output_gating", 0.25, 0.5))
    view = replace(view, claims=[], tables=view.tables | {"audit": audit})
    (lines,) = picture(kept("pool"), [view]).figure.axes[0].collections
    assert [each[0, 0] for each in lines.get_segments()] == [0.5, 0.5, 0.25]


def test_the_brain_report_says_what_is_written_and_heads_its_table_of_lesions():
    _, traffic, _, heading, table = subjects.subjects(kept("brain")).blocks
    assert re.match(r"The task writes to memory on \d+ of these 12 trials\. ", traffic.finding)
    assert heading.text.startswith("Lesions") and table.columns[1] == "Lesion"


def test_many_settings_are_pooled_in_the_opening_and_apart_in_the_comparison():
    results = kept("dose")
    (apart,) = (each for each in comparison.compared(results).blocks[1:] if each.name == "settings")
    plots = picture(results, views(results)), apart
    assert [len(each.figure.axes[0].get_yticks()) for each in plots] == [1, len(results.settings)]


def test_the_example_obeys_the_task_and_shows_an_ignore_at_work():
    task = gs.ReferenceBack()
    trials = strip(story(task), task)
    text = " ".join(f"{trial.tokens} {trial.answer or 'diff'}" for trial in trials)
    assert [trial.answer for trial in trials] == [answer or "" for answer, _ in interpret(text)]
    for trial in trials:
        instruction, register, symbol = trial.tokens.split()
        written = f"then {register} gets {symbol}"
        assert trial.notes[-1] == (written if instruction == "store" else "nothing is stored")
        assert (trial.notes[0] == f"{register} holds {symbol}") == (trial.answer == "same")
    assert {trial.tokens.split()[0] for trial in trials if trial.answer} == {"store", "ignore"}


def test_each_claim_sets_the_papers_number_beside_the_same_quantity_of_ours():
    view = view_of("pool")
    table = claims.verdicts(view).blocks[1]
    assert (table.fold, table.columns[1]) == ("", "Holds in")
    for claim, rules, row in zip(view.claims, CLAIMS, table.rows, strict=True):
        assert row.cells[0].note == f"Rule: {claim['rule']}."
        lines = lines_of(row)
        assert list(lines)[: len(rules.judged)] == [wording.LABELS[m] for m in rules.judged]
        both = set(claim["paper"]) & set(rules.main)
        assert both or not claim["paper"]
        for measure in both:
            shown = lines[wording.LABELS[measure]]
            (unit,) = {100 if text.endswith("%") else 1 for text in shown}
            wanted = claim["paper"][measure], claim["measured"][measure]["value"]
            found = [float(text.rstrip("%")) / unit for text in shown]
            assert found == pytest.approx(wanted, rel=0.005, abs=0.001)


def test_the_terminal_gives_each_claims_first_numbers_as_the_report_does():
    view = view_of("pool")
    _, printed = wording.claims_in_words(view.claims, view.tables["seeds"])
    for line, row in zip(printed.to_numpy(), claims.verdicts(view).blocks[1].rows, strict=True):
        paper, ours = next(iter(lines_of(row).values()))
        assert line[1] == paper and ours in line[2].split()


def test_output_gatings_two_numbers_stand_together_each_under_its_name():
    view = view_of("paper")
    index = [claim.id for claim in CLAIMS].index("output-gating")
    lines = lines_of(claims.verdicts(view).blocks[1].rows[index])
    (strict, (_, both)), (loose, (_, flips)) = lines.items()
    audit = view.tables["audit"].pivot(index="seed", columns="measure", values="value")
    audited = audit.loc[audit["accuracy"] == 1, "output_gating"].median()
    assert "attention moves" in strict and "attention" not in loose
    assert flips == wording.shown("output_gating", audited) != both


def test_a_near_miss_never_reads_as_the_mark_that_it_missed():
    assert [percent(x) for x in (1, 0.999999, 0.5, np.nan)] == ["100%", "99.9999%", "50.00%", "n/a"]
    assert [percent(x, 0) for x in (0.9951, 0.91, 0.0004, 0)] == ["99.5%", "91%", "0.04%", "0%"]
    assert [proportion(x) for x in (1, 0.9951, 0.5)] == ["1.00", "0.995", "0.50"]
    assert [wording.shown("earlier_edit", x) for x in (0.9497, 0.95)] == ["94.97%", "95.0%"]


def test_no_measured_share_is_formatted_by_hand():
    """Only a constant, in capitals, may bypass `percent`."""
    for path in (ROOT / "src/gatescope/reports").rglob("*.py"):
        if path.parent.name == "display":  # its percentages are widths in CSS
            continue
        found = re.findall(r"\{([^{}]*):\.\d%\}", path.read_text("utf-8"))
        assert [name for name in found if not re.fullmatch(r"[A-Z_]+(\[\d\])?", name)] == [], path


def test_the_named_parts_of_a_lead_add_up_to_it():
    sentences = explanations.leads(view_of("pool").tables["mechanism_leads"].query("seed == 55"))
    for sentence in sentences:
        total, *parts = map(float, re.findall(r"-?\d+\.\d", sentence))
        assert sum(parts) == pytest.approx(total)
    assert any(re.search(r"-\d\.\d from all other parts", each) for each in sentences)


def test_no_seed_is_said_to_reach_a_criterion_or_to_be_censored():
    view = view_of("pool")
    runs = view.runs.assign(status=["reached criterion", "censored"] * 10)
    view = replace(view, tables=view.tables | {"runs": runs})
    brain = kept("brain")
    learning = {name: brain.tables[name] for name in ("learning", "runs", "settings")}
    said = [
        *seeds.seeds(view).blocks,
        *training.transitions(view).blocks[2:],
        *subjects.subjects(replace(brain, tables=learning)).blocks,
    ]
    assert not re.search("(?i)censored|criterion", repr(said))
    assert [row.cells[1] for row in said[1].rows[1:3]] == ["stopped early", "ran to the end"]


def test_one_seed_gates_most_wherever_it_is_named():
    view = view_of("paper")
    gating = by_gating(view.tables)
    assert gating.iloc[0] == gating.iloc[1] and gating.index[0] > gating.index[1]
    rows = seeds.seeds(view).blocks[1].rows
    in_table = [int(row.cells[0].text) for row in rows if "gates most" in row.cells[0].note]
    in_explorer = [seed for seed, why in _featured(view).items() if why == "gates most"]
    assert in_table == in_explorer == [gating.index[0]]
    assert (ROOT / f"results/paper/models/seed-{gating.index[0]}.safetensors").is_file()


def test_chance_is_marked_at_what_one_fixed_answer_scores():
    view = view_of("pool")
    audit = view.tables["audit"].groupby("measure", sort=False)["constant"].mean()
    row = seeds.seeds(view).blocks[1].rows[0]
    assert [cell for cell in row.cells[1:] if cell] == [
        percent(audit["accuracy"]),
        *(f"{level:.3f}" for level in audit.iloc[1:]),
    ]
    level = view.marker_chance
    assert level == pytest.approx(audit.iloc[1:].mean())
    for figure, along in (
        (figure4(view.tables["curves"], view.runs.head(1), chance=level), 1),
        (accuracy_against_gating(gating_table(view.tables), level), 0),
    ):
        assert figure.legends[0].texts[-1].get_text() == "chance"
        assert figure.axes[0].collections[-1].get_segments()[0][0, along] == level
    unaudited = replace(view, tables={"runs": view.runs}, task=gs.ReferenceBack())
    assert unaudited.marker_chance == 0.5


def test_a_term_is_explained_in_the_first_section_that_uses_it():
    texts = "A Marker of the targets.", "That marker needs pairs.", "Impairs the market, flip-flop."
    found = explained([Section("a", "", [Text(text)]) for text in texts])
    assert [[name for name, _ in each.terms] for each in found] == [
        ["target", "marker"],
        ["pair"],
        [],
    ]


def test_every_term_with_a_pattern_of_its_own_has_a_meaning():
    assert _SPOTTED_BY.keys() <= _MEANINGS.keys()


def test_models_that_define_no_traffic_get_no_plot_of_it():
    found = gs.results(ROOT / "results/brain")
    found.tables["traffic"] = found.tables["traffic"].query("subject == 'task'")
    names = [getattr(block, "name", None) for block in subjects.subjects(found).blocks]
    assert "decoding" in names and "traffic" not in names
