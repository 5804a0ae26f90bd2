"""Files as labs really save them give the clean file's costs, or a message that names the cause."""

import bz2
import gzip
import io
import lzma
import pickle
import random
import re
import warnings
import zipfile
from contextlib import suppress
from dataclasses import fields

import openpyxl
import pytest
from simulated import HEADER, PUBLISHED, as_text, simulate

import gatescope as gs
from gatescope import files
from gatescope.people.options import Options
from gatescope.people.reading.sheet import LIMITS

ROWS = simulate(people=2)
CLEAN = as_text(ROWS)
NUMBERED = [*HEADER, "trial"]
IN_MS = [row | {"rt": round(1000 * row["rt"])} for row in ROWS]
pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def score(tmp_path):
    def run(*contents, **options):
        paths = [tmp_path / f"{number}.csv" for number in range(len(contents))]
        for path, data in zip(paths, contents, strict=True):
            path.write_bytes(data.encode() if isinstance(data, str) else data)
        return gs.behaviour(paths, **options)

    return run


def assert_published(found, people=2):
    costs = found.costs.loc["rt"].loc[list(PUBLISHED)]
    assert costs["value"].to_dict() == pytest.approx(PUBLISHED)
    assert set(costs["n"]) == {people}


def recoded(rows=ROWS, header=HEADER, **columns):
    """Each keyword is a column, made from each row."""
    made = [row | {name: make(row) for name, make in columns.items()} for row in rows]
    return as_text(made, list(dict.fromkeys([*header, *columns])))


def missing(code):
    return recoded(rt=lambda row: row["rt"] if row["trial"] % 9 else code)


def workbook(**texts):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for title, text in texts.items():
        page = book.create_sheet(title)
        for line in text.splitlines():
            page.append([float(c) if c[:1].isdigit() else c for c in line.split(",")])
    book.save(saved)
    return saved.getvalue()


def person(name, header=HEADER):
    return as_text([row for row in ROWS if row["participant"] == name], header)


EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
SAME = {
    "semicolons and decimal commas": EUROPEAN,
    "a sep line": "sep=;\r\n" + EUROPEAN,
    "quoted decimal commas": recoded(rt=lambda row: f'"{row["rt"]}"'.replace(".", ",")),
    "tabs in UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "Windows-1252": CLEAN.replace("p01", "Jürgen").encode("cp1252"),
    "UTF-16 with no mark": CLEAN.encode("utf-16-le"),
    "a byte-order mark and CRLF": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "a title": 'Study 2; "pilot" data, a, b, c, d, e, f, g\n\n' + CLEAN,
    "empty rows": CLEAN.replace("\np02", "\n\n,,,,,\n  \np02"),
    "letter case and spaces": CLEAN.upper().replace(",", " , ").replace("_", " "),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "an index column": "".join(f"{n or ''},{line}\n" for n, line in enumerate(CLEAN.split())),
    "TRUE and FALSE": recoded(correct=lambda row: str(bool(row["correct"])).upper()),
    "1.0": recoded(correct=lambda row: float(row["correct"]), block=lambda row: row["block"] / 1),
    "files joined with their headers": person("p01") + "\ufeff" + person("p02"),
    "instruction rows and a total": CLEAN.replace("\np02,1", "\np02,,,,,31.5\np02,1") + "Total\n",
    "a very long cell": recoded(image=lambda row: "x" * 200_000 * (row is ROWS[3])),
    "PsychoPy": recoded(rt=lambda row: [row["rt"]]).replace("correct,rt", "key.corr,key.rt"),
    "E-Prime": as_text(IN_MS, mark="\t")
    .replace("participant", "C:\\lab\\merged.emrg\nSubject")
    .replace("correct\trt", "Probe.ACC\tProbe.RT")
    .encode("utf-16"),
    "columns that ask a question": recoded(
        trial_type=lambda row: row["trial_type"] == "reference",
        match=lambda row: int(row["match"] == "same"),
    ).replace("trial_type,match,correct,rt", "reference,is_same,ifcorrect,RT"),
    "invisible marks": CLEAN.replace(",", "\u200e,\u202b").replace("p01", "p\xad01", 9),
    "a label on every line, headers too": person("p01")
    + "".join(f"p02,{line}\n" for line in person("p02", HEADER[1:]).split()),
    "a short export above a wider one": as_text(ROWS[:60])
    + as_text(ROWS[60:], ["register", *HEADER[::-1]]),
    "joined exports with other names": person("p01")
    + person("p02", HEADER[::-1]).replace("rt,correct", "key.rt,key.corr"),
    "joined exports in xlsx": workbook(data=person("p01") + person("p02", HEADER[::-1])),
    "a group that is named for practice": recoded(
        group=lambda row: "practice_first" if row["participant"] == "p01" else "control"
    ),
    "seconds for one person and ms for another": as_text([*ROWS[:120], *IN_MS[120:]]),
    "E-Prime's columns for each procedure": as_text(
        [
            row | {f"{own}.ACC": row["correct"], f"{own}.RT": row["rt"]}
            for row in IN_MS
            for own in ["Red" if row["trial_type"] == "reference" else "Blue"]
        ],
        [*HEADER[:4], "Red.ACC", "Red.RT", "Blue.ACC", "Blue.RT"],
    ),
    "OpenSesame's correct, never set": recoded(
        accuracy=lambda row: row["correct"], correct=lambda _: "undefined"
    ),
    "a key on the welcome screen": CLEAN.replace(",rt\n", ",key.rt,hello.rt\np01,,,,,,3.2\n"),
    "a session's clock": recoded(session_time=lambda row: row["trial"]),
    **{each.__name__: each.compress(CLEAN.encode()) for each in (gzip, bz2, lzma)},
    "xlsx with a title and notes": workbook(notes="Run in May", data="Study 2\n\n" + CLEAN),
    **{f"misses as {code!r}": missing(code) for code in ("", "NA", "None", "null", 0, -1, "[]")},
}
REFUSED = {
    "has no trials": "\n , \n",
    "it needs a header, and a row": CLEAN.split()[0],
    "line 2 has 7 cells": CLEAN.replace(".", ","),
    "a quote is never closed": CLEAN.replace("p01", '"p01', 2).replace('"', "", 1),
    "line 242: a quote is misplaced": CLEAN + 'p02,2,"refer',
    "line 2 has 9 cells": recoded(text=lambda _: "a;b").replace(",", ";").replace("\n", ";\n"),
    "row.names = FALSE": CLEAN.replace("\np", "\n1,p"),
    "line 122 has one column": person("p01") + person("p02").replace(",", ";"),
    "line 122: no column holds rt": person("p01") + person("p02").replace(",rt", ",lag"),
    "commas, semicolons or tabs": re.sub("[a-z_]+", r'"\g<0>"', CLEAN).replace(",", " "),
    "neither seconds nor milliseconds": recoded(rt=lambda row: row["rt"] * 1e6),
    "small whole numbers": recoded(rt=lambda row: round(row["rt"])),
    "write them in one unit": recoded(IN_MS, rt=lambda row: row["rt"] if row["trial"] % 5 else 0.8),
    "'rt': 'inf'": missing("inf"),
    "'participant': empty": CLEAN.replace("p02", ""),
    "line 242: an earlier trial of this block has the same number": as_text(
        [*ROWS, ROWS[0]], NUMBERED
    ),
    "no response: 236": recoded(rt=lambda _: ""),
    "nobody has": as_text(ROWS[:3]),
    "looks like JSON": '[{"rt": 751}]\n[{"rt": 807}]',
    "in MATLAB with writetable": b"MATLAB 5.0 MAT-file, Platform\0\xff",
    "save anything else as CSV": b"$FL2@(#) IBM SPSS STATISTICS\0\xff",
    ".psydat": pickle.dumps(ROWS),
    "Unpack an archive": b"data.csv".ljust(257, b"\0") + b"ustar",
    "is damaged ('EOFError": gzip.compress(CLEAN.encode())[:300],
    "an R file that cannot be read": b"RDX3\nX\n\0\0\0\3",
    "E-DataAid": "*** Header Start ***\nVersionPersist: 1".encode("utf-16"),
    "xlsx without a password": b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1",
    "in E-Prime with": b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1",
    "damaged or not xlsx": workbook(data=CLEAN)[:900],
    "is no table in text": b"\x89PNG\r\n\x1a\n\0\0\0\r",
    "over 2,000,000 rows": CLEAN + "\n" * 2_000_000,
    "over 16,384 columns": "," * 20_000,
}
WARNED = {
    "each is taken as one person": [person(name, HEADER[1:]) for name in ("p01", "p02")],
    "line 242 is alone in its block": [CLEAN + "p02,#DIV/0!,reference,same,1,0.8\n"],
    "as one participant: 'p01 = P01'": [CLEAN.replace("p01", "P01", 7)],
}


@pytest.mark.parametrize("variant", SAME)
def test_a_variant_gives_the_same_costs(score, variant):
    assert_published(score(SAME[variant]))


@pytest.mark.parametrize("cause", REFUSED)
def test_a_broken_file_is_refused_by_its_cause(score, cause):
    with pytest.raises(gs.GatescopeError, match=re.escape(cause)):
        score(REFUSED[cause])


@pytest.mark.parametrize("warning", WARNED)
def test_what_is_assumed_is_said(score, warning):
    with pytest.warns(gs.GatescopeWarning, match=re.escape(warning)):
        assert_published(score(*WARNED[warning]))


def test_no_trial_is_counted_twice(score, tmp_path):
    with pytest.raises(gs.GatescopeError, match=r"1\.csv repeats a block of .*0\.csv"):
        score(CLEAN, person("p02"))
    with pytest.warns(gs.GatescopeWarning, match="given twice"):
        assert len(gs.behaviour([tmp_path / "0.csv"] * 2).trials) == len(ROWS)


def test_a_person_may_have_several_files(tmp_path):
    for first in range(0, len(ROWS), 60):
        path = tmp_path / "sub-{participant}_run-{block}.tsv".format(**ROWS[first])
        path.write_text(as_text(ROWS[first : first + 60], HEADER[2:], "\t"))
    with pytest.raises(gs.GatescopeError, match=r"named like runs.* --name-pattern"):
        gs.behaviour(tmp_path.glob("*"))
    found = gs.behaviour(tmp_path.glob("*"), name_pattern=r"sub-(p\d+)", columns={"block": None})
    assert_published(found)


def test_several_sheets_are_asked_about(score):
    book = workbook(a=person("p01"), b=person("p02"))
    with pytest.raises(gs.GatescopeError, match=r"sheets 'a', 'b'.* --sheet '\*'"):
        score(book)
    assert_published(score(book, sheets="*"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_text_is_decoded_in_silence(encoding, caplog):
    assert files.decode("Jürgen \u201cµ\u201d".encode(encoding)) == "Jürgen \u201cµ\u201d"
    assert files.decode(b"") == caplog.text == ""


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--column rt", "write --column rt=VALUE"),
        ("--column time=rt", "unknown column role 'time'"),
        ("--column rt=lag", "a.csv 'lag'"),
        ("--code same=1 --code different=1", "both same and different"),
        ("--code correct=0", "'correct': '1'"),
        ("--skip phase=practice", "a.csv 'phase'"),
        ("--skip block=1,9", "no row has the value '9' of 'block'"),
        ("--decimal ;", "the decimal mark must be . or , not ';'"),
        ("--skip block=*", "(left out: skipped: 240). Check --only and --skip"),
        ("--accept all", "unknown thing to accept"),
        ("--max-rt 2.5", "write 2500"),
        ("--min-rt 900 --max-rt 800", "above 900"),
        ("--trim-sd nan", "trim_sd must be"),
        ("--name-pattern (", "not a regular expression"),
        ("--plot a.gif", ".svg, .pdf or .png"),
        ("absent.csv", "cannot read absent.csv"),
        (".", "is a folder"),
    ],
)
def test_a_mistaken_option_is_named(command, tmp_path, options, cause):
    (tmp_path / "a.csv").write_text(CLEAN)
    done = command("behaviour", tmp_path / "a.csv", *options.split(), "--json")
    assert (done.code, done.out) == (2, "")
    assert cause in done.err


@pytest.mark.parametrize("name", [each.name for each in fields(Options)[1:]])
def test_an_option_of_the_wrong_type_is_refused(score, name):
    with pytest.raises(gs.GatescopeError, match=r"1j|name pattern"):
        score(workbook(a=person("p01")), **{name: 1j})


def test_sizes_are_checked_before_reading(score, tmp_path, monkeypatch):
    with (tmp_path / "large.csv").open("wb") as large:
        large.truncate(files.MOST_TEXT_BYTES + 1)
    with pytest.raises(gs.GatescopeError, match="over 256 MB"):
        gs.behaviour(tmp_path / "large.csv")
    monkeypatch.setitem(LIMITS, "bytes", 20_000)
    with pytest.raises(gs.GatescopeError, match="unpacked, has over 20,000 bytes"):
        score(workbook(data=CLEAN))
    with pytest.raises(gs.GatescopeError, match="unpacked, has over 20,000 bytes"):
        score(gzip.compress(CLEAN.encode() * 9))


def damaged(data, rng):
    pieces = b'" , ; \t \r \n \0 \xff . - e9 1e999 NA # * practice rt trial 99999999999999999999'
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 8])):
        at = rng.randrange(min(len(data), rng.choice([80, len(data)])) + 1)
        piece = rng.choice([b"", rng.choice(pieces.split(b" ")), rng.randbytes(2), data[:at][-60:]])
        data[at : at + rng.choice([0, 0, 1, 5, 40, 4000])] = piece
    return bytes(data)


def damaged_inside(data, rng):
    source, saved = zipfile.ZipFile(io.BytesIO(data)), io.BytesIO()
    victim = rng.choice([name for name in source.namelist() if "sheet" in name or "book" in name])
    with zipfile.ZipFile(saved, "w") as book:
        for name in source.namelist():
            book.writestr(
                name, damaged(source.read(name), rng) if name == victim else source.read(name)
            )
    return saved.getvalue()


@pytest.mark.parametrize("cases", [100, pytest.param(2000, marks=pytest.mark.full)])
def test_fuzzed_files_are_scored_or_refused(score, cases):
    rng, scored = random.Random(cases), 0
    text = as_text(ROWS[:60], [*NUMBERED, "register"])
    samples = [each.encode() for each in (text, text.replace(",", ";"), as_text(IN_MS[:60]))]
    book = workbook(data=text)
    for case in range(cases):
        data = damaged(rng.choice(samples), rng) if case % 8 else damaged_inside(book, rng)
        with warnings.catch_warnings(), suppress(gs.GatescopeError):
            warnings.simplefilter("ignore", gs.GatescopeWarning)
            found = score(data, trim_sd=rng.choice([None, 2]), decimal=rng.choice([None, "."]))
            assert found.trials["line"].is_unique
            assert found.trials["reason"].notna().all()
            assert found.trials.query("reason == ''")["rt"].gt(0).all()
            scored += 1
    assert cases / 10 < scored < cases
