"""The commands, flags, keys, functions and fields that the manual of 0.2.0 names are still there.

They are listed in tests/released/0.2.0/manual/reference.toml. A version may add to them freely.
"""

import functools
import inspect
import json
import shlex
import tomllib

import made_up
import numpy as np
import pandas as pd
import pytest
from places import ROOT

import gatescope as gs

PROMISED = tomllib.loads((ROOT / "tests/released/0.2.0/manual/reference.toml").read_text())
COMMANDS, FUNCTIONS = PROMISED["commands"], PROMISED["functions"]

SEQUENCE = "store Reg0 Sym2 diff store Reg1 Sym0 diff ignore Reg1 Sym0"
MODEL = "run/seed-0/model.safetensors"
# The arguments with which each command is run.
LINES = {
    "replicate": "--out replicated --preset pool-quick --seeds 0 --epochs 0 --trials 3 --workers 1",
    "generate": "--count 1",
    "baselines": "--count 20",
    "train": "--out trained --epochs 0 --track-pairs 0 --trials 3 --workers 1",
    "predict": f"{MODEL} sequences.txt",
    "patch": f"{MODEL} --clean '{SEQUENCE}' --corrupt '{SEQUENCE}' --from L0 --to L1.q",
    **dict.fromkeys(["audit", "generalise", "circuit", "mechanism"], f"{MODEL} --count 12"),
    **dict.fromkeys(["lesion", "decode", "costs"], f"{MODEL} --count 25"),
    "subspace": f"{MODEL} --count 12 --steps 0 --dimensions 1",
    "score-parts": f"{MODEL} '{SEQUENCE}'",
    "calibrate": "--count 5 --trials 3",
    "explore": f"{MODEL} --out explorer.html",
    "figure": f"3 {MODEL} --plot figure.svg",
    "compare": f"{MODEL} --plot compared.svg",
    "activations": f"{MODEL} --out activations --count 5",
    "behaviour": "two-registers.csv",
    "likeness": f"{MODEL} --people people.csv --history 2",
    "trial-list": "--count 1",
    "export": f"{MODEL} --out exported",
    "import": "lens --out imported.safetensors",
    "check": "--trials 3",
    "study": "study.toml --out studied --workers 1",
    "study --dry-run": "study.toml",
    "report": "run --workers 1",
}
# A call of each function whose result has promised fields.
CALLS = {
    "train": "task, seed=0, epochs=0, track_pairs=0",
    "predict": "model, text",
    "patch": "model, pairs, 'L0', 'L1.q', 'target.symbol'",
    **dict.fromkeys(["audit", "generalise", "circuit", "mechanism"], "model, count=12"),
    "subspace": "model, count=12, steps=0, dimensions=1",
    "score_parts": "model, text",
    "figure": "3, model",
    "compare": "[model], text",
    "activations": "model, 'target', ['L1.k'], count=5",
    "steer": "model, pairs, np.ones(4), 'L1.q', 'target.symbol', space='input'",
    "dissimilarities": "gs.activations(model, 'target', ['L1.k'], count=5), ['register']",
    "behaviour": "'people.csv', columns={'rt': 'rt'}, codes={'correct': 1}, only={'block': 0}, "
    "skip={'participant': 'p00'}, exclude={'trial': 5}, max_rt=2200",
    "costs": "model, count=25",
    "likeness": "[model], 'people.csv', history=2, max_rt=2200",
    "trial_list": "task, count=1",
    "study": "'study.toml', 'called', workers=1",
    "replicate": "'again', 'pool-quick', seeds=0, epochs=0, task={'trials': 3}, workers=1",
    "results": "'run'",
}
# These draw a report, which takes seconds.
SLOW_COMMANDS = "replicate", "study", "report"
SLOW_CALLS = "replicate", "study"

pytestmark = pytest.mark.filterwarnings("ignore::gatescope.GatescopeWarning")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The files that the commands and calls name."""
    folder = tmp_path_factory.mktemp("reference")
    trained = gs.train(gs.ReferenceBack(trials=3), d_model=4, epochs=0, out=folder / "run")
    gs.to_lens(trained.model, folder / "lens")
    (folder / "study.toml").write_text("seeds = 0\nepochs = 0\nanalyses = []\ntask.trials = 3")
    (folder / "sequences.txt").write_text(SEQUENCE)
    made_up.people(3, 1, 40).to_csv(folder / "people.csv")
    made_up.people(1, 1, 200, registers="ab").to_csv(folder / "two-registers.csv")
    return folder


@pytest.fixture(autouse=True)
def working_folder(folder, monkeypatch):
    monkeypatch.chdir(folder)


def cases(names, slow):
    return [pytest.param(name, marks=[pytest.mark.full] * (name in slow)) for name in names]


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_takes_its_flags(name, command):
    """An unknown flag is refused before `--help` is looked at, and a value is checked after."""
    flags = [word for flag in COMMANDS[name]["flags"].split() for word in (flag, "1")]
    done = command(*name.split(), "--help", *flags)
    assert done.code == 0, done.err
    assert command(*name.split(), "--help", "--no-such-flag").code == 2


@pytest.mark.parametrize("name", cases(COMMANDS, SLOW_COMMANDS))
def test_a_command_prints_its_keys(name, command):
    done = command(*name.split(), *shlex.split(LINES[name]), "--json")
    assert done.code == 0, done.err
    printed, promised = json.loads(done.out), COMMANDS[name]
    assert isinstance(printed, list) == ("columns" in promised)
    for column in promised.get("columns", "").split():
        assert column in printed[0]
    for path in promised.get("keys", "").split():
        *outer, key = path.split(".")
        assert key in functools.reduce(dict.get, outer, printed), path


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_takes_its_arguments(name):
    signature = inspect.signature(functools.reduce(getattr, name.split("."), gs))
    arguments, keywords = (
        FUNCTIONS[name].get(key, "").split() for key in ("arguments", "keywords")
    )
    # Each is given its own name as its value, to see where it arrives.
    bound = signature.bind(*arguments, **{keyword: keyword for keyword in keywords}).arguments
    for each in {*arguments, *keywords} - {"_"}:
        # One that only `**options` takes must be shown to work by a call.
        assert bound.get(each) == each or f"{each}=" in CALLS.get(name, ""), each


@pytest.mark.parametrize(
    "name", cases([name for name in FUNCTIONS if "fields" in FUNCTIONS[name]], SLOW_CALLS)
)
def test_a_functions_result_has_its_fields(name):
    model = gs.load(MODEL)
    pairs = model.task.sample(5).edit("target.register")
    names = {"gs": gs, "np": np, "model": model, "task": model.task}
    found = eval(f"gs.{name}({CALLS[name]})", names | {"pairs": pairs, "text": SEQUENCE})
    for field in FUNCTIONS[name]["fields"].split():
        assert field in found if isinstance(found, pd.DataFrame) else hasattr(found, field), field


class Members(gs.Analysis):
    """Lists what a user's analysis is given."""

    name = "members"

    def measure(self, run):
        promised = PROMISED["members"]["FinishedRun"].split()
        return pd.DataFrame({"member": promised, "found": [hasattr(run, x) for x in promised]})


def test_the_classes_have_their_members():
    model = gs.load(MODEL)
    trials = model.split("test", 5)
    objects = {
        "Task": model.task,
        "Subject": model,
        "Architecture": gs.Transformer(),
        "Analysis": Members(),
        "Trials": trials,
        "Pairs": trials.edit("target.register"),
    }
    for name, each in objects.items():
        assert isinstance(each, getattr(gs, name))
        for member in PROMISED["members"][name].split():
            assert hasattr(each, member), f"{name}.{member}"
    trained = gs.train(model.task, epochs=0, track_pairs=0, analyses=[Members()], out="members")
    assert trained.tables["members"]["found"].all()


@pytest.mark.parametrize("name", PROMISED["defaults"])
def test_a_task_or_model_has_its_settings_and_their_defaults(name):
    cls, settings = getattr(gs, name), PROMISED["defaults"][name]
    assert {key: getattr(cls(), key) for key in settings} == settings
    assert cls(**settings) == cls()


def test_training_has_its_settings_and_their_defaults():
    settings = gs.results("run").settings["main"]
    for part in "training", "tracking":
        assert PROMISED[part].items() <= settings[part].items()
    gs.train(gs.ReferenceBack(trials=3), d_model=4, epochs=0, out="run", **PROMISED["training"])
