"""Made-up people, in each lab program's manner, have the costs that plain loops give them."""

import gzip
import random
import re
import zipfile

import lab_files
import pandas as pd
import pytest
import rdata
from simulated import HEADER, PUBLISHED, as_text, plain_costs, simulate

import gatescope as gs

pytestmark = pytest.mark.filterwarnings("error")
PROGRAMS = ["psychopy", "opensesame", "eprime", "jspsych", "jspsych_json", "gorilla", "r_csv2"]
TEXTS = [
    *("X", "a, b", "two\nlines", '"', '"open', 'shut"', '5", wide', "C:\\pictures\\", "\u200fא"),
    *('Press "f", or j', '"f" or j', '"f", "j"', 'say "f, j" now', 'Press "f"\nor "j"'),
    *('{"a":"b","c":1}', '["f", "j"]', 'a, "b"'),
]
ROWS = simulate(people=2, noise=0.2)


def made_up(rng, texts):
    """Two people in two sittings of one block, each after a slow practice, with some timeouts."""
    trials = []
    for row in simulate(people=2, trials=100, noise=0.2, seed=rng.random()):
        row |= {"session": row["block"], "block": 1, "rt": round(1000 * row["rt"])}
        row |= {"text": rng.choice(texts), "practice": False}
        if row["trial"] <= 6:
            row |= {"block": 0, "practice": True, "rt": 3000}
        trials.append(row | ({"rt": None, "correct": 0} if rng.random() < 0.05 else {}))
    return trials


def assert_as_plain(found, trials):
    main = [each | {"block": each["session"]} for each in trials if not each["practice"]]
    measures = {
        "rt": lambda row, _: row["rt"] if row["correct"] else None,
        "errors": lambda row, _: 1 - row["correct"] if row["rt"] else None,
    }
    values = found.participants["value"].to_dict()
    assert {name for name, *_ in values} == {"p01", "p02"}
    for (name, measure, cost), value in values.items():
        own = [each for each in main if each["participant"] == name]
        # Costs are rounded to 10 decimals, so that no effect is exactly 0.
        assert value == pytest.approx(plain_costs(own, measures[measure])[cost], 1e-6, 1e-10)


def saved(program, trials, rng, folder):
    """A file for each person, or their exports joined, each with its own order of columns."""
    write = getattr(lab_files, program)
    texts, options = zip(*(write(part, rng) for part in (trials[:200], trials[200:])), strict=True)
    if program != "jspsych_json" and rng.random() < 0.6:
        texts = ["".join(texts)]
    paths = [folder / f"{number}.dat" for number in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        text = re.sub("reference", lambda _: "reference" + rng.choice(["", "\u200e"]), text)
        data = text.encode(rng.choice(["utf-8", "utf-16"]))
        path.write_bytes(gzip.compress(data) if rng.random() < 0.3 else data)
    return paths, options[0]


@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize("seeds", [range(1), pytest.param(range(1, 30), marks=pytest.mark.full)])
def test_a_programs_files_give_the_plain_costs(tmp_path, program, seeds):
    for seed in seeds:
        rng = random.Random(f"{program} {seed}")
        trials = made_up(rng, rng.sample(TEXTS, rng.choice([1, 2, len(TEXTS)])))
        paths, options = saved(program, trials, rng, tmp_path)
        assert_as_plain(gs.behaviour(paths, **options), trials)
    with pytest.raises(gs.GatescopeError, match="looks like practice"):
        gs.behaviour(paths, columns=options.get("columns"))


@pytest.mark.parametrize("program", ["psychopy", "opensesame", "eprime"])
@pytest.mark.full
def test_any_line_on_the_screen_gives_the_plain_costs_or_is_named(tmp_path, program):
    rng, scored = random.Random(program), 0
    for _ in range(60):
        texts = ["".join(rng.choices('"""a1 ,,\\', k=rng.randrange(1, 7))) for _ in range(2)]
        trials = made_up(rng, texts + ["X"] * rng.choice([0, 30]))
        paths, options = saved(program, trials, rng, tmp_path)
        try:
            found = gs.behaviour(paths, **options)
        except gs.GatescopeError as error:
            assert "quote" in str(error), texts
        else:
            assert_as_plain(found, trials)
            scored += 1
    assert scored >= 30


def costs(source, **options):
    rows = pd.DataFrame(source) if isinstance(source, list) else source
    return gs.behaviour(rows, **options).costs["value"].to_dict()


def timeouts(response="response", rt="rt"):
    late = [row["trial"] % 9 == 0 for row in ROWS]
    logged = [
        {name: row[name] for name in HEADER[:-1]}
        | ({response: "None", "correct": 0, rt: 4.0004} if miss else {response: "z", rt: row["rt"]})
        for row, miss in zip(ROWS, late, strict=True)
    ]
    return logged, [
        row | {rt: None} if miss else row for row, miss in zip(logged, late, strict=True)
    ]


@pytest.mark.parametrize("options", [{}, {"misses_as_errors": True, "max_rt": 3500}])
def test_a_timeout_is_no_response_though_it_has_a_time(options):
    logged, plain = timeouts()
    assert costs(logged, **options) == costs(plain, **options)
    logged, _ = timeouts("response_probe", "response_time_probe")
    later = {"response": "space", "correct": 0}
    logged = [row | {"correct_probe": row["correct"]} | later for row in logged]
    assert costs(logged, columns={"rt": "response_time_probe"}, **options) == costs(
        plain, **options
    )


def test_timeouts_that_no_column_tells_are_asked_about():
    logged, plain = timeouts("pressed")
    with pytest.raises(gs.GatescopeError, match="errors take about 4,000 ms"):
        costs(logged)
    assert costs(logged, columns={"response": "pressed", "correct": "correct"}) == costs(plain)


def test_a_response_column_that_is_always_empty_makes_no_error_a_miss():
    assert costs([row | {"response": None} for row in ROWS]) == costs(ROWS)


@pytest.mark.parametrize("key", [".", "-", "None"])
def test_an_answer_that_looks_like_silence_is_no_timeout(key):
    pressed = [(row["match"] == "same") == bool(row["correct"]) for row in ROWS]
    rows = [row | {"response": key if r else "x"} for row, r in zip(ROWS, pressed, strict=True)]
    assert costs(rows) == costs(ROWS)
    rows = [row | {"response": "x" if row["correct"] else key} for row in ROWS]
    assert costs(rows, codes={"different": key} if key == "None" else {}) == costs(ROWS)


@pytest.mark.parametrize("name", ["session_nr", "SessionNr", "Session Number"])
def test_sessions_are_kept_apart(name):
    table = pd.DataFrame(ROWS)[HEADER]
    assert costs(table.assign(**{name: table["block"]}, block=1)) == costs(table)


@pytest.mark.parametrize("name", ["visit", "SESSION_ID", "ses", "date"])
def test_what_may_be_a_session_is_asked_about_only_if_it_matters(name):
    table = pd.DataFrame(ROWS)[HEADER].assign(**{name: lambda table: table["block"]})
    with pytest.raises(gs.GatescopeError, match=f"--column session={name}\\. "):
        costs(table.assign(block=1))
    assert costs(table.assign(block=1), columns={"session": name}) == costs(table)


def test_a_clock_beside_a_count_still_shows_missing_trials():
    rows = [row | {"onset": n} for n, row in enumerate(ROWS) if n % 7]
    assert costs(rows, columns={"order": "onset", "trial": "trial"}) == costs(rows)


@pytest.mark.parametrize(
    ("name", "practice", "main", "skip"),
    [
        ("trials_practice.thisN", 3, None, "*"),
        ("prac_refback.thisN", 3, None, "*"),
        ("practiceYN", 1, 0, "1"),
        ("practice", "ja", "nein", "ja"),
        ("practice", 2, 1, "2"),
        *(
            ("list", label, "main", label)
            for label in ("practice_reference_back_block", "cond/practice_no_feedback.csv")
        ),
    ],
)
def test_what_may_be_practice_is_asked_about(name, practice, main, skip):
    rows = [row | {"block": 0, name: practice} for row in ROWS[:20]]
    rows += [row | {name: main} for row in ROWS]
    with pytest.raises(gs.GatescopeError, match=f"--skip '?{re.escape(f'{name}={skip}')}"):
        costs(rows)
    assert costs(rows, skip={name: skip}) == costs(ROWS)


def test_other_mentions_of_practice_or_sessions_are_passed_over():
    table = pd.DataFrame(ROWS)[HEADER]
    others = {
        "practice_feedback.started": [12.5] + [None] * (len(table) - 1),
        "practice_score": table["participant"],
        "list": ["lists/refback_after_practice.csv"] * 60 + ["main"] * (len(table) - 60),
        "self_assessment": table.index // 20,
    }
    assert costs(table.assign(**others)) == costs(table)


@pytest.mark.parametrize("mark", ",\t")
@pytest.mark.parametrize("text", ["<p>\n1,2,3,4,5,6,7,8,9\n</p>", "Keys:\n1,2,3,4,5,6,7,8"])
def test_a_line_of_numbers_within_a_cell_is_no_trial(tmp_path, mark, text):
    table = pd.DataFrame(ROWS)[[*HEADER, "register"]].assign(text=text.replace(",", mark))
    for order in 1, -1:
        table.iloc[:, ::order].to_csv(tmp_path / "a.csv", sep=mark, index=False)
        assert costs(tmp_path / "a.csv") == costs(ROWS)


def test_a_column_given_by_position_must_stay_there(tmp_path):
    (tmp_path / "a.csv").write_text(as_text(ROWS[:120]) + as_text(ROWS[120:], HEADER[::-1]))
    with pytest.raises(gs.GatescopeError, match="line 122 is a header with another column at #6"):
        costs(tmp_path / "a.csv", columns={"rt": "#6"})


def test_a_wide_export_is_told_its_likely_columns():
    table = pd.DataFrame(ROWS)
    timing = {
        f"Screen{number}.{name}": range(len(table))
        for number in range(24)
        for name in ("OnsetTime", "OnsetDelay", "DurationError", "RTTime")
    }
    names = {"trial_type": "Zone", "match": "Probe.CRESP", "rt": "Latency"}
    table = pd.DataFrame(timing).join(table.replace({"same": "f", "different": "j"}))
    with pytest.raises(gs.GatescopeError) as refused:
        costs(table.rename(columns=names))
    shown = re.findall(r"^  #\d+ '(.*?)': '(.*?)'", str(refused.value), re.MULTILINE)
    assert set(names.values()) < set(dict(shown[:6]))
    assert dict(shown)["Latency"] == str(ROWS[0]["rt"])
    with pytest.raises(gs.GatescopeError, match="did you mean 'register'"):
        costs(table, skip={"registr": "top"})


def r_trials(**changed):
    columns = {name: lab_files.r_vector([row[name] for row in ROWS]) for name in HEADER}
    pairs = [(name.rstrip("_"), column) for name, column in (columns | changed).items()]
    return lab_files.r_frame(pairs, len(ROWS))


def test_only_the_trials_of_an_r_workspace_matter(tmp_path):
    vector, count = lab_files.r_vector, len(ROWS)
    matches = [1 + (row["match"] == "same") for row in ROWS]
    trials = r_trials(
        match=vector(matches, levels=["different", "same", None], kind=["factor"]),
        rt=vector([row["rt"] for row in ROWS], dim=[count, 1]),
        gaze=vector([0.5] * 2 * count, dim=[count, 2]),
        note=vector([1, None] * (count // 2), levels=[None], kind=["factor"]),
    )
    counts = vector([1, 2, 3, 4], dim=[2, 2], kind=["table"])
    saved = lab_files.r_workspace(f=lab_files.R_FUNCTION, d=trials, t=counts)
    (tmp_path / "a.RData").write_text(saved)
    assert costs(tmp_path / "a.RData") == costs(pd.DataFrame(ROWS)[HEADER])


def test_two_columns_of_one_name_are_asked_about_in_r_and_in_pandas(tmp_path):
    table = pd.DataFrame(ROWS)[HEADER]
    trials = r_trials(rt_=lab_files.r_vector([2 * row["rt"] for row in ROWS]))
    (tmp_path / "a.RData").write_text(lab_files.r_workspace(d=trials))
    for source in tmp_path / "a.RData", pd.concat([table, 2 * table["rt"]], axis=1):
        with pytest.raises(gs.GatescopeError, match="--column 'rt=#6' or --column 'rt=#7'"):
            costs(source)
        assert costs(source, columns={"rt": "#6"}) == costs(table)


def test_r_files_are_read(tmp_path):
    table = pd.DataFrame(simulate(people=2))[HEADER]
    kinds = {"participant": object, "trial_type": object, "match": "category", "correct": bool}
    table = table.astype(kinds)
    table.loc[5, "rt"] = None
    first, second = (each.reset_index(drop=True) for _, each in table.groupby("participant"))
    rdata.write_rds(tmp_path / "a.rds", table, compression="xz")
    rdata.write_rda(tmp_path / "a.RData", {"n": 2, "ages": table[["participant"]], "dat": table})
    rdata.write_rda(tmp_path / "two.RData", {"one": first, "two": second})
    for name in "a.rds", "a.RData", "two.RData":
        found = gs.behaviour(tmp_path / name, sheets="*" if name == "two.RData" else ())
        assert found.costs.loc["rt", "value"].to_dict() == pytest.approx(PUBLISHED)
        assert (len(found.trials), found.left_out["no response"]) == (240, 1)
    with pytest.raises(gs.GatescopeError, match="'one', 'two': choose with --sheet"):
        gs.behaviour(tmp_path / "two.RData")
    rdata.write_rds(tmp_path / "a.rds", "text")
    with pytest.raises(gs.GatescopeError, match="holds no data frame"):
        gs.behaviour(tmp_path / "a.rds")


def test_a_packed_file_is_named_as_the_plain_one_and_a_zip_is_told_from_xlsx(tmp_path):
    text = as_text(ROWS[:120], HEADER[1:])
    (tmp_path / "ann.csv.gz").write_bytes(gzip.compress(text.encode()))
    found = gs.behaviour(tmp_path / "ann.csv.gz", columns={"participant": None})
    assert set(found.trials["participant"]) == {"ann"}
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("ann.csv", text)
    with pytest.raises(gs.GatescopeError, match=r"not xlsx.*unpack it if it is a zip"):
        gs.behaviour(tmp_path / "a.zip")


@pytest.mark.parametrize("line", [10, 119, 130])
def test_stray_quotes_join_no_trials_in_joined_exports(tmp_path, line):
    texts = {line: '"open', line + 1: 'shut"'}
    rows = [row | {"text": texts.get(n, "")} for n, row in enumerate(ROWS)]
    header = [*HEADER[:3], "text", *HEADER[3:]]
    (tmp_path / "a.csv").write_text(as_text(rows[:120], header) + as_text(rows[120:], header[::-1]))
    assert costs(tmp_path / "a.csv") == costs(pd.DataFrame(ROWS)[HEADER])
