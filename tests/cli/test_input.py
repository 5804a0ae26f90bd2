"""Files as people save them give the clean result. Anything else gives a message, and quickly."""

import json
import struct
import tracemalloc
from contextlib import suppress

import pytest
import safetensors.torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from studying import SMALL

import gatescope as gs
from gatescope.settings import parse_seeds
from gatescope.studies.study_file import read_study

fuzz = settings(
    max_examples=150,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)

SEQUENCES = "store Reg0 Sym2 diff ignore Reg0 Sym2\nstore Reg1 Sym0 diff store Reg1 Sym1 diff\n"
SAVED = {
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "tabs": lambda text: text.replace(" ", "\t").encode(),
    "no-break spaces": lambda text: text.replace(" ", "\u00a0").encode(),
    "empty rows": lambda text: ("\n \n" + text.replace("\n", "\n\n")).encode(),
    "a comment as title": lambda text: f"# My file\n{text}".encode(),
}

NUMBERS = st.sampled_from([0, 1, 2, 3, -1, 64, 4097, 10**9, 10**400, 0.5, 1e308, float("nan")])
WORDS = st.sampled_from(["", "L0", "hidden", "sir-2", "flip-flop", "lstm", "reference", "a.py:B"])
SCALARS = NUMBERS | WORDS | st.booleans() | st.text(max_size=6)
VALUES = SCALARS | st.lists(SCALARS, max_size=3) | st.dictionaries(WORDS, SCALARS, max_size=2)
TASK_KEYS = ["name", *gs.ReferenceBack.__dataclass_fields__]
MODEL_KEYS = ["kind", *gs.Transformer.__dataclass_fields__]
STUDY_KEYS = [
    *("seeds", "epochs", "stop_at", "patience", "analyses", "name", "engine", "format", "search"),
    *(f"task.{key}" for key in TASK_KEYS),
    *(f"model.{key}" for key in MODEL_KEYS),
    *("setting", "training.lr", "tracking.pairs", "start.model", "start.layers", "cluster.jobs"),
]


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(k)} = {toml(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(toml, value))}]"
    return json.dumps(value).replace("NaN", "nan")


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_files_as_people_save_them(save, tmp_path, command):
    clean, variant = tmp_path / "clean", tmp_path / "variant"
    clean.write_text(SEQUENCES)
    variant.write_bytes(save(SEQUENCES.upper()))
    found, expected = (command("predict", "reference", each, "--json") for each in (variant, clean))
    assert found == expected and len(json.loads(found.out)) == 2
    clean.write_text(SMALL)
    variant.write_bytes(save(SMALL))
    assert read_study(variant).settings == read_study(clean).settings


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"My study\n{SMALL}", "line 1"),
        (SMALL.replace("epochs", "Epochs"), "did you mean 'epochs'"),
        (SMALL.replace('"audit"', '"Audit"'), "did you mean 'audit'"),
        (SMALL.replace('"0-2"', "\u201c0-2\u201d"), "straight quotes"),
        (SMALL.replace('"0-2"', "0-2"), "line 2"),
        (SMALL + "training.lr = 0,01", "line 11"),
        (SMALL + f"training.lr = {10**400}", "lr must be a number"),
        (SMALL + f"training.lr = {'9' * 5000}", "not valid TOML"),
    ],
)
def test_a_study_file_as_people_type_it_names_the_cause(tmp_path, text, cause):
    (tmp_path / "study.toml").write_text(text)
    with pytest.raises(gs.GatescopeError, match=cause):
        read_study(tmp_path / "study.toml")


def test_a_title_line_above_sequences_is_named(reference):
    with pytest.raises(gs.GatescopeError, match=r"line 1: .*unknown token 'My'"):
        gs.predict(reference, f"My file\n{SEQUENCES}")


@fuzz
@given(st.data())
def test_fuzzed_sequences_and_places(reference, data):
    task = data.draw(st.sampled_from([reference.task, gs.SIR2(), gs.FlipFlop(trials=8)]))
    words = st.sampled_from([*task.vocabulary, "#", "w1i", "\x00", "\n"]) | st.text(max_size=3)
    with suppress(gs.GatescopeError):
        assert len(task.parse(" ".join(data.draw(st.lists(words, max_size=9))))) == 1
    place = data.draw(st.text("0123456789-,. storedall\u0663\u00b2", max_size=14))
    pair = reference.task.pair(*["store Reg0 Sym2 diff ignore Reg0 Sym2"] * 2)
    with suppress(gs.GatescopeError):
        assert all(seed >= 0 for seed in parse_seeds(place))
    with suppress(gs.GatescopeError):
        row = gs.patch(reference, pair, "L0", "L1.k", place).iloc[0]
        assert row["patched_logit_diff"] == pytest.approx(row["clean_logit_diff"], abs=1e-4)


@fuzz
@given(
    st.dictionaries(st.sampled_from(STUDY_KEYS), VALUES, min_size=1, max_size=3),
    st.binary(max_size=3),
)
def test_fuzzed_study_files(tmp_path, changes, junk):
    lines = (
        f"{key} = {toml(value)}\n" for key, value in ({"seeds": 0, "epochs": 1} | changes).items()
    )
    text = "".join(lines).encode()
    for data in text, text + junk:
        (tmp_path / "study.toml").write_bytes(data)
        with suppress(gs.GatescopeError):
            assert read_study(tmp_path / "study.toml").settings


def header_of(model, tmp_path):
    gs.save(model, tmp_path / "model")
    with safetensors.safe_open(tmp_path / "model", "pt") as file:
        return file.metadata()


@fuzz
@given(st.data())
def test_fuzzed_model_files(reference, tmp_path, data):
    metadata = header_of(reference, tmp_path)
    damaged = bytearray((tmp_path / "model").read_bytes())
    damaged[data.draw(st.integers(0, 1500))] = data.draw(st.integers(0, 255))
    entry, keys = data.draw(st.sampled_from([("task", TASK_KEYS), ("model", MODEL_KEYS)]))
    changes = data.draw(st.dictionaries(st.sampled_from(keys), VALUES, min_size=1, max_size=2))
    inside = {entry: json.dumps(json.loads(metadata[entry]) | changes)}
    whole = {data.draw(st.sampled_from(sorted(metadata))): json.dumps(data.draw(VALUES))}
    files = [
        safetensors.torch.save(dict(reference.weights), metadata | each) for each in (inside, whole)
    ]
    for content in *files, damaged, damaged[: data.draw(st.integers(0, len(damaged)))]:
        (tmp_path / "fuzzed").write_bytes(content)
        with suppress(gs.GatescopeError):
            assert gs.load(tmp_path / "fuzzed").weights.keys() == reference.weights.keys()


@pytest.mark.parametrize(
    ("entry", "claim", "cause"),
    [
        ("model", {"d_model": 10**9}, "d_model must be"),
        ("model", {"d_model": 4096, "d_head": 4096, "heads": 64}, "the limit is"),
        ("model", {"d_model": 2048, "d_head": 1024}, "has shape"),
        ("task", {"trials": 10**9}, "trials must be"),
        ("task", {"registers": 64, "symbols": 512, "separate_symbols": True}, "the limits are"),
    ],
)
def test_huge_claims_are_refused_before_any_allocation(reference, tmp_path, entry, claim, cause):
    metadata = header_of(reference, tmp_path)
    metadata[entry] = json.dumps(json.loads(metadata[entry]) | claim)
    safetensors.torch.save_file(dict(reference.weights), tmp_path / "huge", metadata)
    tracemalloc.start()
    try:
        with pytest.raises(gs.GatescopeError, match=cause):
            gs.load(tmp_path / "huge")
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()


def test_a_header_that_claims_more_bytes_than_there_are(tmp_path):
    tensor = {"dtype": "F32", "shape": [10**6, 10**6], "data_offsets": [0, 4 * 10**12]}
    header = json.dumps({"embed.W_E": tensor}).encode()
    for length in len(header), 2**60:
        (tmp_path / "huge").write_bytes(struct.pack("<Q", length) + header)
        with pytest.raises(gs.GatescopeError, match="damaged or not a safetensors file"):
            gs.load(tmp_path / "huge")
