import contextlib
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import typer.main
from plain import FIGURE3, FIGURE3_B, interpret

import gatescope as gs
from gatescope import cli
from gatescope.cli import printing

TINY = ["--sequences", 128, "--d-model", 8, "--trials", 4, "--epochs", 1, "--workers", 1]
DIVERGING = ["--batch-size", 8, "--lr", 1e30]
PATCH = ["patch", "reference", "--clean", FIGURE3, "--corrupt", FIGURE3_B]


def test_help_imports_nothing_heavy(process):
    done = process("-X", "importtime", "-m", "gatescope", "--help")
    assert "replicate" in done.out
    imported = {line.rpartition("|")[2].strip() for line in done.err.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "numba", "numpy", "pandas"}


def test_the_command_asks_for_one_thread_before_numpy_loads_unless_the_user_chose(process):
    script = (
        "import os, sys; from gatescope import __main__, cli;"
        "cli.main = lambda: print('numpy' in sys.modules, *map(os.getenv, sys.argv[1:]));"
        "__main__.main()"
    )
    environment = {k: v for k, v in os.environ.items() if "THREADS" not in k}
    names = "OMP_NUM_THREADS", "MKL_NUM_THREADS"
    done = process("-c", script, *names, env=environment | {"MKL_NUM_THREADS": "3"})
    assert done.out.split() == ["False", "1", "3"], done.err


def test_the_core_works_with_no_extra_installed(process):
    blocked = "import sys; sys.modules.update(transformer_lens=None, transformers=None, dask=None)"
    use = (
        "import gatescope as gs; [getattr(gs, n) for n in gs.__all__]; print(gs.audit('reference'))"
    )
    done = process("-c", f"{blocked}; {use}")
    assert "input_gating" in done.out, done.err


def test_generate(command):
    lines = command("generate", "--count", 3, "--seed", 1, "--symbols", 6).out.splitlines()
    assert lines == gs.generate(gs.ReferenceBack(symbols=6), 3, 1)
    assert len(json.loads(command("generate", "--count", 2, "--json").out)) == 2


def test_a_flag_that_is_overridden_or_unused_gets_a_warning(command):
    with pytest.warns(UserWarning, match="--count is given more than once: the last, 2, is used"):
        assert len(command("generate", "--count", 1, "--count=2").out.splitlines()) == 2
    for flag, mode in ("--out", "--job-script"), ("--scheduler", "--dry-run"):
        with pytest.warns(UserWarning, match=f"{flag} has no effect with {mode}"):
            command("study", "absent.toml", flag, "a", mode)


def test_a_flag_may_be_repeated_with_the_same_value(command):
    twice = "--count 1 --count 1 --trials 2 --set trials=2 --set trials=2 --json --json"
    found = json.loads(command("generate", *twice.split()).out)
    assert found == gs.generate(gs.ReferenceBack(trials=2), 1)


@pytest.mark.parametrize("line", ["generate --count 5000", "generate --count 1", "--help"])
def test_a_reader_that_leaves_early_is_no_failure(line):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "wb") as closed:
        assert written_to(closed, line) == (0, "")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("line", ["generate --count 5000", "check --json", "--help"])
def test_a_full_disk_is_named(line):
    with Path("/dev/full").open("wb") as full:
        code, said = written_to(full, line)
    assert code == 2
    assert re.fullmatch(r"error: cannot write to standard output \(No space left.*\n", said)


def written_to(out, line):
    arguments = [sys.executable, "-m", "gatescope", *line.split()]
    done = subprocess.run(arguments, stdout=out, stderr=subprocess.PIPE, text=True, timeout=600)
    return done.returncode, done.stderr


def test_closed_pipes_change_neither_the_work_nor_its_status(command, monkeypatch, tmp_path):
    with contextlib.ExitStack() as stack:
        for name in "stdout", "stderr":
            reading, writing = os.pipe()
            os.close(reading)
            monkeypatch.setattr(sys, name, stack.enter_context(os.fdopen(writing, "w")))
        assert command("train", "--out", tmp_path / "a", *TINY).code == 0
        assert command("train", "--out", tmp_path / "b", *TINY, *DIVERGING).code == 1
        monkeypatch.undo()
    assert (tmp_path / "a/seed-0/model.safetensors").exists()


def test_a_long_table_looks_the_same_without_rich_s_layout(capsys, monkeypatch):
    table = ["name", "a long header"], [["\N{CJK UNIFIED IDEOGRAPH-4E00}", 0.5], ["longest", None]]
    printing.print_table(*table)
    short = capsys.readouterr().out
    monkeypatch.setattr(printing, "_MOST_FOLDED_ROWS", 1)
    monkeypatch.delattr("rich.table.Table.add_row")
    printing.print_table(*table)
    assert capsys.readouterr().out == short


def test_baselines(command):
    found = json.loads(command("baselines", "--json").out)
    assert list(found) == ["majority", "store-heuristic"]
    assert list(found["majority"]) == ["accuracy", "precision", "recall"]
    assert "store-heuristic" in command("baselines").out


def test_train_then_audit_then_report(command, tmp_path):
    done = command("train", "--out", tmp_path, "--seeds", "1,5", *TINY, "--json")
    assert [run["seed"] for run in json.loads(done.out)["runs"]] == [1, 5]
    assert "finished" in done.err
    audited = json.loads(command("audit", tmp_path / "seed-5/model.safetensors", "--json").out)
    assert audited["verdict"] == "inconclusive"
    assert command("report", tmp_path, "--workers", 1).code == 0
    assert "input-gating" in (tmp_path / "report.html").read_text()


def test_a_failed_run_exits_with_1(command, tmp_path):
    done = command("train", "--out", tmp_path, *TINY, *DIVERGING)
    assert done.code == 1
    assert "diverged" in done.err


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_predict(command, tmp_path, encoding):
    lines = [*gs.generate(count=20), FIGURE3]
    (tmp_path / "in").write_bytes("\r\n".join(["# a comment", "", *lines]).encode(encoding))
    found = json.loads(command("predict", "reference", tmp_path / "in", "--json").out)
    assert [each["prediction"] for each in found] == [interpret(line)[-1][0] for line in lines]
    assert all((each["logit_diff"] > 0) == (each["prediction"] == "same") for each in found)


def test_predict_reads_standard_input(process):
    done = process("-m", "gatescope", "predict", "reference", "-", "--json", input=FIGURE3)
    assert json.loads(done.out)[0]["prediction"] == "same"


def test_patch(command):
    by_role, by_index = (
        json.loads(command(*PATCH, "--from", "L0", "--to", "L1.k", "--at", at, "--json").out)
        for at in ("stored", "8-11")
    )
    assert by_role == by_index
    assert [by_role[run]["prediction"] for run in ("clean", "corrupt")] == ["same", "diff"]
    attention = by_role["patched"]["attention"]
    assert list(attention) == ["L0H0", "L0H1", "L1H0", "L1H1"]
    assert all(len(each) == 15 and sum(each) == pytest.approx(1) for each in attention.values())
    assert attention["L0H0"] == by_role["clean"]["attention"]["L0H0"]
    assert attention["L1H0"] != by_role["clean"]["attention"]["L1H0"]


def test_audit(command):
    found = json.loads(command("audit", "reference", "--json").out)
    for measure in "accuracy", "input_gating", "role_addressing", "output_gating":
        assert found[measure]["low"] <= found[measure]["value"] <= found[measure]["high"]
        assert found[measure]["low"] < 1
        assert found[measure]["n"] > 1000
    first, _, detail = command("audit", "reference").out.partition(f"Verdict: {found['verdict']}")
    keys = found["input_gating"]
    assert keys["value"] < 0.5 < keys["whole"]
    (line,) = (each.split() for each in first.splitlines() if each.startswith("input_gating"))
    interval = f"{keys['whole_low']:.4f}-{keys['whole_high']:.4f}"
    assert line[1:] == [f"{keys['whole']:.4f}", interval, "0.5000"]
    assert f"{keys['value']:.4f}" in detail


def test_one_register_has_one_marker_and_says_so(command, tmp_path):
    command("train", "--out", tmp_path, "--registers", 1, *TINY)
    model = tmp_path / "seed-0/model.safetensors"
    assert json.loads(command("audit", model, "--json").out)["output_gating"] is None
    assert "no role_addressing or output_gating" in command("audit", model).out


def assert_refused(done, cause):
    assert (done.code, done.out) == (2, "")
    assert cause in done.err.splitlines()[-1]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"{FIGURE3}\nstore Reg0 Sym9", "line 2: at index 2, unknown token 'Sym9'"),
        ("store Sym0 Reg0", "line 1: malformed trial: 'Sym0' at index 1"),
        ("store Reg0", "stops before its symbol"),
        ("store Reg0 Sym0 same " * 13, "52 tokens, and the model's context is 48"),
        ("# nothing\n", "holds no sequence"),
    ],
)
def test_bad_sequences_exit_with_2(command, tmp_path, text, cause):
    (tmp_path / "in").write_text(text)
    assert_refused(command("predict", "reference", tmp_path / "in"), cause)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("audit junk", "junk is damaged"),
        ("audit absent", "absent is missing"),
        ("audit .", "is a folder"),
        ("audit reference --symbols 6", "no weights for the token 'Sym3'"),
        ("lesion reference --symbols 6", "task.symbols = 3, not 6: to test it on another task"),
        *(
            (f"{line} reference --device cuda:99", "cuda:99 is not available")
            for line in ("audit", "decode", "lesion", "activations --out a", "compare --plot a.svg")
        ),
        ("predict reference absent", "cannot read absent"),
        ("generate --trials 2 --set trials=4", "trials is given twice, as 2 and as 4"),
        ("generate --task sir-2 --set name=flip-flop", "as 'sir-2' and as 'flip-flop'"),
        ("generate --set same-rate=0.1 --set same_rate=0.2", "--set same_rate is given twice"),
        ("train --out new --model-set heads=1 --model-set heads=2", "heads is given twice"),
        ("train --out new --mix trials=2,trials=3", "--mix trials is given twice"),
        ("audit hf:. --word store=a --word store=b", "--word store is given twice"),
        ("behaviour junk --column rt=a --column RT=b", "--column rt is given twice"),
        ("generate --count 0", "count must be"),
        ("generate --seed -1", "seed must be"),
        ("generate --symbols 1", "symbols must be"),
        ("generate --trials many", "'many'"),
        ("generate --task referenceback", "did you mean 'reference-back'"),
        ("train --out new --seeds 5-2", "run backwards"),
        ("train --out new --seeds a", "cannot read seeds 'a'"),
        ("train --out new --lr nan", "lr must be"),
        ("train --out new --epochs -1", "epochs must be"),
        ("train --out new --workers 0", "workers must be"),
        ("train --out new --engine table", "did you mean 'tables'"),
        ("train --out new --engine tables --layers 3", "two-layer"),
        ("train --out new --d-model 1", "2 heads do not fit"),
        ("train --out junk/new", "cannot write"),
        ("replicate --out new --preset quik", "did you mean 'quick'"),
        ("report .", "holds nothing"),
        ("study junk", "not valid TOML"),
    ],
)
def test_mistakes_exit_with_2_and_leave_nothing(command, tmp_path, monkeypatch, line, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "junk").write_text("not what it should be")
    extra = ["--dry-run"] if line.startswith("study") else []
    assert_refused(command(*line.split(), *extra), cause)
    assert [path.name for path in tmp_path.iterdir()] == ["junk"]


def test_places_that_no_receiver_uses_are_refused(command):
    assert_refused(command(*PATCH, "--from", "L0", "--to", "L1.k@0-3", "--at", "8-11"), "unused")


def test_import_replaces_no_file(command, tmp_path):
    command("export", "reference", "--out", tmp_path / "lens")
    (tmp_path / "mine").write_text("mine")
    assert_refused(command("import", tmp_path / "lens", "--out", tmp_path / "mine"), "exists")
    assert (tmp_path / "mine").read_text() == "mine"


@pytest.mark.parametrize("name", ["generalise", "circuit", "mechanism", "lesion", "decode"])
def test_a_language_model_is_refused_before_it_is_fetched(command, name, tmp_path):
    assert_refused(command(name, f"hf:{tmp_path}"), "not for a language model")


def test_the_help_lists_every_command_once_under_a_heading(command):
    text = command("--help").out
    listed = re.findall(r"^  ([a-z][\w-]+) ", text.partition("Run studies:")[2], re.M)
    assert sorted(listed) == sorted(typer.main.get_command(cli.app).commands)
    assert "People:\n  behaviour " in text


def test_model_set_gives_any_setting_of_the_model(command, tmp_path):
    line = "train", "--out", tmp_path, "--epochs", 0, "--trials", 2, "--model-set"
    assert "did you mean 'init_scale'" in command(*line, "init_scal=2").err
    assert "which an option gives too" in command(*line, "heads=1", "--heads", 2).err
    assert "means nothing for transformer" in command(*line, "gain=1").err
    assert command(*line, "init-scale=0.5", "--model-set", "positions=sinusoidal").code == 0
    model = gs.load(tmp_path / "seed-0/model.safetensors")
    assert model.architecture == gs.Transformer(init_scale=0.5, positions="sinusoidal")


@pytest.mark.parametrize(
    ("line", "headings"),
    [
        ("circuit reference --count 5", "success effect size"),
        ("subspace reference --count 16 --steps 1 --dimensions 1", "dimension accuracy low high"),
    ],
)
def test_a_column_is_headed_by_what_it_measures(command, line, headings):
    assert headings in " ".join(command(*line.split()).out.split())
