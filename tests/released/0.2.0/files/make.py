"""Made the files beside it, with gatescope 0.2.0 (commit 30a969e). They are never made again.

To see how, copy this file, mine.py, commands.json and study.toml to an empty folder. There:

    mkdir source && git -C CLONE archive 30a969e | tar -x -C source
    pip install --no-deps --target site ./source
    PYTHONPATH=site python make.py
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

from mine import LastLetter, Sum

import gatescope as gs

TASK = gs.ReferenceBack(trials=3)
ORDINARY = {"layer_norm": True, "d_mlp": 4, "attention_bias": True, "start_token": True}
MODELS = {
    "plain": (TASK, gs.Transformer(d_model=2, heads=1)),
    "pool": (gs.ReferenceBack(trials=3, pool=8), gs.Transformer(d_model=4, positions="sinusoidal")),
    "ordinary": (TASK, gs.Transformer(d_model=4, positions="rotary", **ORDINARY)),
    "ssm": (gs.SIR2(trials=6), gs.SSM(d_model=2)),
    "own": (LastLetter(), Sum()),
}


def save_models():
    Path("models").mkdir()
    for name, (task, model) in MODELS.items():
        trained = gs.train(task, model=model, epochs=1, sequences=64, data_seed=1, track_pairs=0)
        gs.save(trained.model, f"models/{name}.safetensors")


def run_commands():
    for line in json.loads(Path("commands.json").read_text()).values():
        subprocess.run([sys.executable, "-m", "gatescope", *line.split()], check=True)
    # These are large, and are drawn from the tables.
    Path("study/report.html").unlink()
    shutil.rmtree("study/figures")


def own_classes(path):
    return {"task": LastLetter(), "model": Sum()} if "own" in (path.parts[0], path.stem) else {}


def record_answers():
    """Each model file's and checkpoint's answer to the first sequence of its test split."""
    answers = {}
    for path in sorted(Path().glob("*/**/*.safetensors")):
        if path.parts[0] not in ("lens", "source", "site"):
            model = gs.load(path, **own_classes(path))
            trials = model.split("test", 1)
            logit_diff = gs.predict(model, trials)["logit_diff"].tolist()
            answers[path.as_posix()] = {"sequence": trials.text()[-1], "logit_diff": logit_diff}
    Path("answers.json").write_text(json.dumps(answers, indent=1) + "\n")


def record_tables():
    """The tables of `train`'s folders, which are scored as they open."""
    for folder in "train", "own":
        tables = gs.results(folder, **own_classes(Path(folder))).tables
        for name in "runs", "curves":
            tables[name].to_csv(f"{folder}-{name}.csv", index=False)


if __name__ == "__main__":
    assert gs.__version__ == "0.2.0"
    save_models()
    run_commands()
    record_answers()
    record_tables()
