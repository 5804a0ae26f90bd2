"""The options that a message offers, pasted as they are, give the clean file's costs."""

import json
import random
import re
import shlex
from typing import NamedTuple

import lab_files
import pandas as pd
import pytest
from simulated import HEADER, plain_costs, simulate

import gatescope as gs

pytestmark = pytest.mark.filterwarnings("error")
ROWS = pd.DataFrame(simulate(people=1, trials=70, noise=0.2))
CLEAN, NUMBERED = ROWS[HEADER], ROWS[[*HEADER, "trial"]]
IN_MS = CLEAN.assign(rt=(1000 * CLEAN["rt"]).round())
PRACTICE = CLEAN[:16].assign(rt=2.4 + CLEAN.index[:16] / 100)
SOME = CLEAN.index % 13 == 5
ONE = CLEAN.index == 20
IS_REFERENCE = CLEAN["trial_type"] == "reference"
OPTION = r"--[a-z-]+ (?:'[^']*'|\S*[^\s.,;])"


class Case(NamedTuple):
    """The options that follow `cue` in the message are added to those `given`.

    `fills` replace its NAME, VALUE and the like. The right costs leave the `unscored` rows out.
    """

    table: pd.DataFrame
    cue: str
    given: str = ""
    fills: tuple[str, ...] = ()
    unscored: object = False
    expected: str = ""


def after_practice(practice, main, table=CLEAN):
    return pd.concat([PRACTICE.assign(**practice), table.assign(**main)], ignore_index=True)


def two_loops(first, second):
    """PsychoPy's columns for two loops, each with a keyboard. A trial of each was missed."""
    loops = [
        table.rename(columns={"rt": f"{key}.rt"}).assign(**{f"{loop}.thisN": table.index % 70})
        for table, (loop, key) in (
            (PRACTICE.assign(rt=PRACTICE["rt"].mask(PRACTICE.index == 3)), first),
            (CLEAN.assign(rt=CLEAN["rt"].mask(ONE)), second),
        )
    ]
    return pd.concat(loops, ignore_index=True)


def screens(table):
    fixations = table.assign(zone="fixation", rt=0.25, correct=0)
    return pd.concat([fixations, table.assign(zone="response_keyboard")]).sort_index(kind="stable")


def timed(rows, value, table=CLEAN):
    return table.assign(rt=table["rt"].astype(object).mask(rows, value))


def in_columns(first):
    return CLEAN.drop(columns="rt").assign(
        **{"Red.RT": CLEAN["rt"].where(first), "Blue.RT": CLEAN["rt"].mask(first)}
    )


LOOPS = two_loops(("training", "warm_key"), ("trials", "key"))
UNNAMED_LOOPS = two_loops(("trials", "key_resp"), ("trials_2", "key_resp_2"))
STICKY = after_practice(
    {"count_practice_sequence": range(16), "count_test_sequence": "NA"},
    {"count_practice_sequence": 15, "count_test_sequence": CLEAN.index},
)
RESTARTED = NUMBERED.assign(block=1, time_elapsed=NUMBERED["trial"], **{"time stamp": CLEAN.index})
INNER = CLEAN.assign(trial=CLEAN.index % 10, onset=CLEAN.index)
DAYS = CLEAN.assign(day=CLEAN["block"], block=1)
MINUTES = CLEAN.assign(session_minutes=CLEAN.index // 20)
ITEMS = CLEAN.assign(trial=random.Random(0).sample(range(140), 140))
TIMEOUTS = timed(SOME, 4.0004).assign(correct=CLEAN["correct"].mask(SOME, 0))
ZONE = "zone", "response_keyboard"
CASES = {
    "a code among ms": Case(timed(SOME, 99999, IN_MS), "If it is", unscored=SOME),
    "one code, under ten medians": Case(timed(ONE, 9999, IN_MS), "If it is", unscored=ONE),
    "a code amid real times": Case(timed(SOME, 999, IN_MS), "If it is", unscored=SOME),
    "a code though trimmed": Case(timed(SOME, 5.0), "If it is", "--max-rt 9000", unscored=SOME),
    "a code among seconds": Case(timed(SOME, 999), "no response", unscored=SOME),
    "an odd code": Case(timed(SOME, 77777, IN_MS), "no response", unscored=SOME),
    "a word for a miss": Case(timed(SOME, "too slow"), "no response", unscored=SOME),
    "a pause": Case(timed(ONE, 114.2), "Leave out", unscored=ONE),
    "timeouts as errors": Case(TIMEOUTS, "If they are timeouts", unscored=SOME),
    "a unit that misleads": Case(CLEAN.rename(columns={"rt": "RT (ms)"}), "the unit with"),
    "thousands": Case(IN_MS.assign(rt=IN_MS["rt"].map("{:,.0f}".format)), "decimal mark"),
    "a label of practice": Case(after_practice({"phase": "Practice"}, {"phase": "main"}), "rows"),
    "a label of training": Case(after_practice({"list": "warm-up"}, {"list": "a"}), "rows"),
    "E-Prime's practice mode": Case(
        after_practice({"PracticeMode[Block]": "Yes"}, {"PracticeMode[Block]": "No"}), "rows"
    ),
    "a training loop": Case(
        LOOPS, " or ", "--column rt=key.rt", unscored=ONE, expected="--only 'trials.thisN=*'"
    ),
    "a training loop, with no option": Case(LOOPS, "rows", unscored=ONE),
    "a loop that nothing names": Case(
        UNNAMED_LOOPS, "If they are practice", "--column rt=key_resp_2.rt", unscored=ONE
    ),
    "loops with one keyboard": Case(
        two_loops(("a", "k"), ("trials", "k")), "such rows", unscored=ONE
    ),
    "and the practice called trials": Case(
        two_loops(("trials", "k"), ("trials_2", "k")), "numbered ones", unscored=ONE
    ),
    "a counter that sticks": Case(STICKY, "rows", expected="--only 'count_test_sequence=*'"),
    "a score of the practice": Case(after_practice({}, {"practice_score": 0.8}), "rows"),
    "procedures that no field tells": Case(
        in_columns(CLEAN.index % 2 == 0), "join them", fills=("Red.RT+Blue.RT",)
    ),
    "a row for each screen": Case(screens(NUMBERED), "Keep the", fills=ZONE),
    "and no count of trials": Case(screens(CLEAN), "Keep the", fills=ZONE),
    "fixations": Case(
        screens(CLEAN).pipe(
            lambda t: t.assign(trial_type=t["trial_type"].mask(t["zone"] == "fixation", "fixation"))
        ),
        "not trials",
    ),
    "a doubled name": Case(CLEAN.assign(RT=9), "choose"),
    "own names": Case(CLEAN.rename(columns={"rt": "lag"}), "choose", fills=("lag",)),
    "correct, never set": Case(
        CLEAN.assign(score=CLEAN["correct"], correct="undefined"), "choose", fills=("score",)
    ),
    "0 and 1": Case(CLEAN.assign(trial_type=1 * IS_REFERENCE), "mean", fills=("1", "0")),
    "1 and 2": Case(CLEAN.assign(correct=2 - CLEAN["correct"]), "mean", fills=("1", "2")),
    "reversed": Case(CLEAN.assign(correct=1 - CLEAN["correct"]), "round", fills=("0", "1")),
    "a likely participant": Case(CLEAN.rename(columns={"participant": "ID"}), "choose"),
    "blocks under any name": Case(CLEAN.rename(columns={"block": "Teil"}), "choose"),
    "sittings": Case(DAYS, "choose"),
    "sittings within sessions": Case(DAYS.assign(session="a"), "choose"),
    "a clock of minutes": Case(MINUTES, "If none"),
    "a restarted block": Case(RESTARTED, "restarted", fills=("'time stamp'",)),
    "an inner loop": Case(INNER, "inner loop"),
    "an inner loop and a clock": Case(INNER, "inner loop", "--column order=onset"),
    "shuffled rows": Case(NUMBERED.sample(frac=1, random_state=0), "out of order"),
    "numbered items": Case(ITEMS, "of items"),
    "numbers that skip": Case(CLEAN.assign(trial=2 * CLEAN.index), "purpose", fills=("trial",)),
}
# Data that are really as they seem not to be.
ACCEPTED = {
    "practice": Case(CLEAN.assign(phase=CLEAN["block"].map({1: "training", 2: "test"})), "add"),
    "times": Case(TIMEOUTS, "add", unscored=SOME),
    "unmatched": Case(CLEAN, "add", "--exclude block=9"),
    "misses": Case(in_columns(~SOME), "add", "--column rt=Red.RT", unscored=SOME),
    "skips": Case(
        pd.concat([CLEAN.assign(zone="probe"), CLEAN[SOME].assign(zone="feedback")]).sort_index(),
        "add",
        "--skip zone=feedback",
    ),
    "joins": Case(pd.concat([CLEAN[:30], pd.DataFrame([HEADER], None, HEADER), CLEAN[30:]]), "add"),
}


def right_costs(unscored=False):
    rows = ROWS.assign(unscored=unscored).to_dict("records")
    costs = plain_costs(rows, lambda r, _: r["rt"] if r["correct"] > r["unscored"] else None)
    return pytest.approx([1000 * cost for cost in costs.values()][:4])


@pytest.fixture
def score(command, tmp_path):
    """The four costs, or the message."""

    def run(table, options=""):
        table.to_csv(tmp_path / "a.csv", index=False)
        done = command("behaviour", tmp_path / "a.csv", *shlex.split(options), "--json")
        if done.code:
            return done.err
        return [cost["value"] for cost in list(json.loads(done.out).values())[:4]]

    return run


def advice(message, cue, fills=()):
    found = re.search(rf"{cue}.*?({OPTION}(?: {OPTION})*|--decimal \.)", message)[1]
    for fill in fills:
        found = re.sub(r"NAME|VALUE|COLUMN|A\+B", fill, found, count=1)
    return found


def excluding(message, column, value):
    return advice(message.replace("VALUES", "VALUE"), "are trials", (column, value))


@pytest.mark.parametrize("name", [*CASES, *ACCEPTED])
def test_advice_leads_to_the_right_costs(score, name):
    case = (CASES | ACCEPTED)[name]
    options = advice(score(case.table, case.given), case.cue, case.fills)
    assert options == (f"--accept {name}" if name in ACCEPTED else case.expected or options)
    assert score(case.table, f"{case.given} {options}") == right_costs(case.unscored)


@pytest.mark.parametrize(
    ("name", "misleading"),
    [
        ("thousands", "no_rt"),
        ("a unit that misleads", "no_rt"),
        ("correct, never set", "join them"),
        ("numbers that skip", "of enough kinds"),
    ],
)
def test_advice_leaves_out_what_cannot_be_the_cause(score, name, misleading):
    message = score(CASES[name].table)
    assert CASES[name].cue in message
    assert misleading not in message


@pytest.mark.parametrize("given", ["--skip blink=1", "--only blink=0", "--skip rt="])
def test_trials_that_are_skipped_within_a_block_are_to_be_excluded(score, given):
    table = timed(SOME, None).assign(blink=1 * SOME)
    assert score(table, excluding(score(table, given), "blink", "1")) == right_costs(SOME)


def test_one_procedures_column_is_not_taken_for_all(score):
    table = in_columns(IS_REFERENCE)
    assert score(table, advice(score(table, "--column rt=Red.RT"), "If they")) == right_costs()


def test_a_count_shows_by_itself_what_was_skipped(score):
    after = pd.Series(SOME).shift(fill_value=False)
    assert score(NUMBERED.assign(blink=1 * SOME), "--skip blink=1") == right_costs(SOME | after)


def test_a_pause_can_be_scored(score):
    table = timed(ONE, 114.2)
    found = score(table, advice(score(table), "score them"))
    rows = ROWS.assign(rt=table["rt"]).to_dict("records")
    costs = plain_costs(rows, lambda row, _: 1000 * row["rt"] if row["correct"] else None)
    assert found == pytest.approx(list(costs.values())[:4]) and found != right_costs(ONE)


def test_a_limit_that_real_times_meet_is_no_code(score):
    table = timed(CLEAN.index.isin([20, 30]), 1.5)
    assert isinstance(score(table, "--max-rt 1500"), list)


def test_a_wrong_unit_is_refused(score):
    assert "Leave out --rt-unit" in score(IN_MS, "--rt-unit s")
    assert score(IN_MS) == right_costs()


def test_gorillas_file_is_scored_by_advice_alone(command, tmp_path):
    trials = IN_MS.assign(trial=ROWS["trial"], session=1, text="X", practice=False)
    trials = pd.concat([trials[:9].assign(block=0, practice=True), timed(SOME, None, trials)])
    (tmp_path / "a.csv").write_text(
        lab_files.gorilla(trials.to_dict("records"), random.Random(0))[0]
    )
    line = ["behaviour", tmp_path / "a.csv", "--json"]
    for cue in "looks like practice", "Keep the":
        line += shlex.split(advice(command(*line).err, cue, ("'Screen Number'", "2")))
    found = json.loads(command(*line).out)
    assert [cost["value"] for cost in list(found.values())[:4]] == right_costs(SOME)


@pytest.mark.parametrize(("word", "other"), [("names", "p1"), ("copies", "p02")])
def test_people_who_seem_to_be_one_may_be_two(tmp_path, word, other):
    CLEAN.to_csv(tmp_path / "a.csv")
    CLEAN.assign(participant=other, rt=CLEAN["rt"] + (word == "names")).to_csv(tmp_path / "b.csv")
    with pytest.raises(gs.GatescopeError, match=f"--accept {word}$"):
        gs.behaviour(tmp_path.iterdir())
    found = gs.behaviour(tmp_path.iterdir(), accept=word).costs.loc["rt"]
    assert list(found["value"]) == right_costs() and set(found["n"]) == {2}


def test_one_person_among_many_may_do_badly():
    table = pd.DataFrame(simulate(people=5))[HEADER]
    table["correct"] = table["correct"].mask(table["participant"] == "p03", table.index % 3 == 0)
    with pytest.warns(gs.GatescopeWarning, match="most answers are errors for 'p03'"):
        assert set(gs.behaviour(table).costs.loc["errors", "n"]) == {5}


def test_a_bad_trial_among_other_screens_is_to_be_excluded(score):
    table, only = screens(CLEAN.assign(bad=1 * SOME)), "--only zone=response_keyboard"
    assert excluding(score(table, f"{only} --skip bad=1"), "bad", "1") == "--exclude bad=1"
    assert score(table, f"{only} --exclude bad=1") == right_costs(SOME)


def test_catch_trials_are_excluded_in_two_steps(score):
    table = CLEAN.assign(trial_type=CLEAN["trial_type"].mask(SOME, "catch"))
    options = excluding(score(table, advice(score(table), "not trials")), "trial_type", "catch")
    assert score(table, options) == right_costs(SOME | pd.Series(SOME).shift(fill_value=False))


def test_practice_is_noticed_however_often_its_marks_recur(score):
    practice = CLEAN[:30].assign(rt=2.4, practice_block=CLEAN.index[:30] // 10 + 1)
    table = pd.concat([practice, CLEAN], ignore_index=True)
    assert score(table, advice(score(table), "rows")) == right_costs()


def test_one_who_only_taps_a_key_sets_no_limit_for_the_others():
    tapping = IN_MS.assign(participant="fast", rt=(120 + CLEAN.index).where(~ONE, 2500))
    table = pd.concat([IN_MS, IN_MS.assign(participant="other", rt=IN_MS["rt"] + 1), tapping])
    assert "too slow" not in gs.behaviour(table).left_out
