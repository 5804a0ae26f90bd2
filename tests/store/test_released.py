"""What was released keeps working: the public interface, and files of each format version."""

import inspect
import json
import shlex
import shutil
from pathlib import Path

import made_up
import pytest
import safetensors.torch
import typer.main
from places import ROOT

import gatescope as gs
from gatescope import cli
from gatescope.analysis.gating.tracking import Tracking
from gatescope.language import LanguageModel
from gatescope.models.registry import ARCHITECTURES
from gatescope.settings import defaults
from gatescope.store.setting import Ending
from gatescope.studies import study_file
from gatescope.tasks import Pairs, Trials
from gatescope.training import Training
from gatescope.training.head_start import StartFrom
from gatescope.workers.dask import Slurm

RELEASED = ROOT / "tests/released"


METHODS = {
    gs.Task: "sample parse pair",
    gs.Subject: "split on",
    Trials: "text where edit",
    Pairs: "flipping select",
    LanguageModel: "pairs",
}
MEMBERS = {
    "Task": "name aliases odds sequence_odds symbol_pools markers roles conditions split_word "
    "baselines answers vocabulary width context ids words describe sample split parse pair",
    "Architecture": "kind training_defaults frozen describe axes",
    "Subject": "architecture task weights data_seed device to split heads activity traffic "
    "removable without untrained on trained_on past",
    "Analysis": "name version needs label_columns refuses summarise",
    "Measure": "",
    "FinishedRun": "model curve seed test checkpoints",
    "Trials": "task tokens sequence trial answer query labels arrays text select earlier find "
    "positions token misleads where edit",
    "Pairs": "clean corrupt dropped flipping select",
    "Trained": "model models runs curves tables",
    "Results": "name tables settings analysed claims versions model compare figures",
}
RECEIVED = "Trials", "Pairs", "Trained", "Results", "FinishedRun"
SEQUENCE = "'store Reg0 Sym2 diff store Reg1 Sym0 diff ignore Reg1 Sym0'"
SAMPLES = [
    "baselines --count 20",
    "check",
    "train --out run --epochs 0 --track-pairs 0 --trials 3 --workers 1",
    "report run --workers 1",
    "study study.toml --dry-run",
    "study study.toml --out study --workers 1",
    "predict reference sequences.txt",
    f"patch reference --clean {SEQUENCE} --corrupt {SEQUENCE} --from L0 --to L1.q",
    f"score-parts reference {SEQUENCE}",
    *(
        f"{name} run/seed-0/model.safetensors --count 25"
        for name in ("audit", "generalise", "circuit", "mechanism", "lesion", "decode", "costs")
    ),
    "subspace run/seed-0/model.safetensors --count 25 --steps 1 --dimensions 1",
    "calibrate --count 5 --trials 3",
    "explore reference",
    "figure 3 reference --plot figure.svg",
    "compare reference --plot compared.svg",
    "activations reference --out activations --count 5",
    "behaviour people.csv",
    "likeness run/seed-0/model.safetensors --people three.csv --history 2",
    "trial-list --count 1",
    "export reference --out lens",
    "import lens --out imported.safetensors",
]


def python_names():
    values = {f"gs.{name}": getattr(gs, name) for name in gs.__all__}
    for owner, names in METHODS.items():
        values |= {f"{owner.__name__}.{name}": getattr(owner, name) for name in names.split()}
    for name, value in values.items():
        yield name
        made_by_users = name.removeprefix("gs.") not in RECEIVED
        if made_by_users and not (inspect.isclass(value) and issubclass(value, BaseException)):
            for index, each in enumerate(inspect.signature(value).parameters.values()):
                place = f"{index}: " * (each.kind == each.POSITIONAL_OR_KEYWORD)
                yield f"{name}({place}{each.name})"


def contracts():
    """A method that must be written is `abstract`, so a new one, which breaks subclasses, shows."""
    for name in gs.__all__:
        if name not in RECEIVED and not name.startswith("Gatescope"):
            yield from (line for line in parameters(f"gs.{name}", getattr(gs, name)) if "=" in line)
    for owner, members in MEMBERS.items():
        cls = getattr(gs, owner)
        for name in {*members.split(), *getattr(cls, "__abstractmethods__", ())}:
            annotated = any(name in vars(base).get("__annotations__", ()) for base in cls.__mro__)
            value = getattr(cls, name, None) if annotated else getattr(cls, name)
            abstract = getattr(value, "__isabstractmethod__", False)
            yield f"{owner}.{name}" + " abstract" * abstract
            if inspect.isfunction(value):
                yield from parameters(f"{owner}.{name}", value)
    for name, command in typer.main.get_command(cli.app).commands.items():
        for each in command.params:
            if each.default is not None and each.default is not False:
                yield f"gatescope {name} {each.opts[0]}={each.default}"
    for settings in Training, Tracking, Ending, Slurm, StartFrom:
        yield from (f"setting {key}={value!r}" for key, value in defaults(settings).items())
    for key, field in study_file._File.model_fields.items():
        yield f"study {key}" + f"={field.default!r}" * (not field.is_required())
    yield from (f"study setting.{key}" for key in study_file._Named.model_fields)
    for kind, cls in ARCHITECTURES.items():
        yield from (f"{kind} {key}={value!r}" for key, value in cls.training_defaults.items())


def parameters(name, value):
    for index, each in enumerate(inspect.signature(value).parameters.values()):
        place = f"{index}: " * (each.kind == each.POSITIONAL_OR_KEYWORD)
        default = f"={each.default!r}" * (each.default is not each.empty)
        if each.name != "self":
            yield f"{name}({place}{each.name}{default})"


def keys_of(value):
    """An object's keys, or those of a list's first row."""
    value = value[0] if isinstance(value, list) and value else value
    return value if isinstance(value, dict) else {}


def command_names():
    for name, command in typer.main.get_command(cli.app).commands.items():
        yield f"gatescope {name}"
        yield from (f"gatescope {name} {flag}" for each in command.params for flag in each.opts)


def test_the_public_interface_is_the_listed_one():
    assert_listed("interface.txt", {*python_names(), *command_names()})


def test_the_methods_and_default_values_are_the_listed_ones():
    assert_listed("contracts.txt", set(contracts()))


def assert_listed(file, present):
    listed = set((RELEASED / file).read_text().splitlines())
    assert not listed - present, "these were released, and must keep working"
    assert not present - listed, "if these are meant to be public for ever, list them"


@pytest.mark.filterwarnings("ignore::gatescope.GatescopeWarning")
def test_every_command_prints_the_listed_keys(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("study.toml").write_text("seeds = 0\nepochs = 0\nanalyses = []\ntask.trials = 3")
    Path("sequences.txt").write_text(SEQUENCE.strip("'"))
    gs.trial_list(count=20).assign(participant="a", correct=1, rt=700).to_csv("people.csv")
    made_up.people(3, 1, 40).to_csv("three.csv")
    printed = set()
    for line in SAMPLES:
        name, *arguments = shlex.split(line)
        done = command(name, *arguments, "--json")
        assert done.code == 0, done.err
        for key, value in keys_of(json.loads(done.out)).items():
            printed |= {f"{name} {key}", *(f"{name} {key}.{each}" for each in keys_of(value))}
    assert_listed("keys.txt", printed)


@pytest.fixture
def version1(tmp_path):
    return Path(shutil.copytree(RELEASED / "version-1", tmp_path / "version-1"))


@pytest.mark.parametrize("kind", ["transformer", "lstm", "pbwm-like"])
def test_a_model_file_gives_the_answers_that_it_gave(kind, version1):
    gave = json.loads((version1 / "answers.json").read_text())
    model = gs.load(version1 / f"study/runs/{kind}/seed-0/model.safetensors")
    assert list(gs.predict(model, gave["sequences"])["logit_diff"]) == pytest.approx(
        gave[kind], abs=1e-5
    )


@pytest.mark.filterwarnings("ignore:.*was begun with")
def test_a_study_and_its_run_folders_open_whole_and_go_on(version1):
    saved = {path: path.read_bytes() for path in version1.glob("study/**/checkpoints/*")}
    assert "pbwm-like" in gs.report(version1 / "study").read_text("utf-8")
    file = version1 / "study.toml"
    file.write_text(file.read_text().replace("epochs = 1", "epochs = 2"))
    runs = gs.study(file, version1 / "study", workers=1, progress=False).tables["runs"]
    assert runs["epochs"].tolist() == [2, 2, 2]
    assert len(saved) == 6 and all(path.read_bytes() == data for path, data in saved.items())
    assert gs.report(version1 / "study/runs/transformer", progress=False).exists()


@pytest.mark.filterwarnings("ignore:.*was begun with")
def test_a_stage_with_a_mix_opens_and_goes_on(tmp_path):
    folder = Path(shutil.copytree(RELEASED / "version-1-stages", tmp_path / "stages"))
    saved = {path: path.read_bytes() for path in folder.rglob("checkpoints/*")}
    assert gs.results(folder / "study").model(setting="three").task.registers == 3
    (file := folder / "study.toml").write_text(file.read_text() + "epochs = 2")
    runs = gs.study(file, folder / "study", workers=1, progress=False).tables["runs"]
    assert runs["epochs"].tolist() == [1, 2]
    assert len(saved) == 4 and all(path.read_bytes() == data for path, data in saved.items())


@pytest.mark.filterwarnings("ignore:.*was begun with")
@pytest.mark.parametrize(
    "line",
    [
        "train --out train --epochs 2 --d-model 4 --trials 3 --sequences 64 --track-pairs 8",
        pytest.param(
            "replicate --out quick --preset quick --seeds 0 --epochs 1", marks=pytest.mark.full
        ),
    ],
)
def test_a_folder_goes_on_under_the_command_that_began_it(line, version1, command, monkeypatch):
    monkeypatch.chdir(version1)
    folder = line.split()[2]
    saved = {path: path.read_bytes() for path in Path(folder).rglob("checkpoints/*")}
    done = command(*line.split(), "--json")
    assert done.code == 0, done.err
    (run,) = json.loads(done.out)["runs"]
    assert (run["status"], run["engine"], run["epochs"]) == ("finished", "tables", len(saved))
    assert saved and all(path.read_bytes() == data for path, data in saved.items())


@pytest.mark.parametrize(
    ("path", "opened"),
    [
        ("study.toml", "study"),
        ("study/runs/lstm/run.json", "study"),
        ("study/runs/lstm/seed-0/checkpoints/epoch-0001.safetensors", "study"),
        ("study/study.json", "study"),
        ("study/results.json", "study"),
        ("study/results.json", "report"),
        ("study/runs/lstm/seed-0/model.safetensors", "audit"),
    ],
)
def test_a_newer_version_is_refused_by_name(path, opened, version1, command, monkeypatch):
    monkeypatch.chdir(version1)
    if path.endswith(".safetensors"):
        with safetensors.safe_open(path, "pt") as file:
            metadata = {"format": file.metadata()["format"].replace("/1", "/2")}
        safetensors.torch.save_file(safetensors.torch.load(Path(path).read_bytes()), path, metadata)
    else:
        Path(path).write_text(Path(path).read_text().replace('/1"', '/2"'))
    before = Path(path).read_bytes()
    line = {"study": ["study.toml", "--out", "study"], "report": ["study"], "audit": [path]}
    done = command(opened, *line[opened])
    assert done.code == 2 and "/2', and this gatescope reads" in done.err
    assert Path(path).read_bytes() == before


def test_a_run_folders_newer_results_are_refused_by_name(version1):
    newer = version1 / "study/runs/lstm/results.json"
    newer.write_text('{"format": "gatescope-results/2"}')
    with pytest.raises(gs.GatescopeError, match="/2', and this gatescope reads"):
        gs.report(newer.parent)
