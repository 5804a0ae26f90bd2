"""The built wheel, and the main job at its full size."""

import os
import shutil
import stat
import subprocess
from pathlib import Path

import pytest
from places import ROOT

import gatescope as gs
from gatescope.paper.seeds import population
from gatescope.paper.verdicts import holds_in
from gatescope.settings import SHIPPED


def from_a_wheel(process, folder):
    built = process("-m", "hatchling", "build", "-t", "wheel", "-d", folder, cwd=ROOT)
    assert built.code == 0, built.err
    return next(folder.glob("*.whl"))


def from_git(_, folder):
    """A repository of the files as they stand, which need not be committed yet."""
    shutil.copytree(ROOT / "src", folder / "src")
    for name in "pyproject.toml", "README.md", "LICENSE", ".gitignore":
        shutil.copy(ROOT / name, folder)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test", "-c", "commit.gpgsign=false"]
    for line in ["init"], ["add", "."], ["commit", "-m", "All"]:
        subprocess.run([*git, *line], cwd=folder, check=True, capture_output=True)
    return f"git+{folder.as_uri()}"


def install(source, process, site):
    offline = "--no-index", "--no-deps", "--no-build-isolation", "--no-compile"
    package = source(process, site.with_suffix(".source"))
    installed = process("-m", "pip", "install", *offline, "--target", site, package)
    assert installed.code == 0, installed.err
    return {p.relative_to(site): p.read_bytes() for p in site.glob("gatescope/**/*") if p.is_file()}


@pytest.mark.parametrize("source", [from_a_wheel, pytest.param(from_git, marks=pytest.mark.full)])
def test_an_install_runs_outside_the_checkout_from_a_read_only_folder(source, process, tmp_path):
    site = tmp_path / "site"
    install(source, process, site)
    assert (site / "gatescope/py.typed").exists() and (site / "bin/gatescope").exists()
    files = sorted(site.rglob("*"))
    for path in files:
        path.chmod(path.stat().st_mode & ~stat.S_IWUSR)
    script = """
import gatescope as gs
gs.replicate("out", seeds=0, epochs=1, task={"trials": 2}, workers=1)
print(gs.__file__, gs.audit("reference", count=50)["value"]["accuracy"])
"""
    environment = os.environ | {"PYTHONPATH": str(site), "PYTHONDONTWRITEBYTECODE": "1"}
    done = process("-c", script, cwd=tmp_path, env=environment)
    assert done.out.split() == [str(site / "gatescope/__init__.py"), "1.0"], done.err
    assert "function follow(" in (tmp_path / "out/report.html").read_text("utf-8")
    assert sorted(site.rglob("*")) == files


def test_git_installs_the_very_files_of_the_wheel(process, tmp_path):
    wheel, git = (
        install(each, process, tmp_path / each.__name__) for each in (from_a_wheel, from_git)
    )
    assert wheel == git
    assert all(Path(f"gatescope/models/{name}.safetensors") in git for name in SHIPPED)


def test_the_version_is_the_same_everywhere(command):
    version = command("--version").out.split()[1]
    assert f"\nversion: {version}\n" in (ROOT / "CITATION.cff").read_text()


@pytest.mark.full
def test_make_replicate_prints_the_verdicts_and_counts_that_are_committed(tmp_path):
    line = ["make", "replicate", f"OUT={tmp_path}"]
    printed = subprocess.run(line, cwd=ROOT, check=True, capture_output=True, text=True).stdout
    found, committed = gs.results(tmp_path), gs.results(ROOT / "results/short")
    assert [(c["id"], c["verdict"], holds_in(c)) for c in found.claims] == [
        (c["id"], c["verdict"], holds_in(c)) for c in committed.claims
    ]
    for _, seeds in committed.tables["seeds"].groupby("setting"):
        assert population(seeds) in printed
