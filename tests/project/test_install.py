"""What the set-up asks of pip and of the machine. Nothing is downloaded."""

import re
import subprocess
import tomllib
from importlib.metadata import version

import pytest
from browser import BROWSERS
from packaging.requirements import Requirement
from places import ROOT


def program(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


@pytest.mark.parametrize(
    ("build", "system", "pip_succeeds_at", "sources", "said"),
    [
        ("cpu", "Linux", "install", ["own"], ""),
        ("cpu", "Linux", "download.pytorch.org", ["own", "PyTorch's"], ""),
        ("cpu", "Linux", "nothing", ["own", "PyTorch's"], "several GB"),
        ("cpu", "Linux", "show", [], ""),
        ("cuda", "Linux", "install", [], ""),
        ("cpu", "Darwin", "install", [], ""),
        ("gpu", "Linux", "install", [], "cpu or cuda"),
    ],
)
def test_linux_gets_the_cpu_build(build, system, pip_succeeds_at, sources, said, tmp_path):
    (log := tmp_path / "log").touch()
    program(tmp_path / "uname", f"echo {system}")
    program(tmp_path / "python", f'echo "$@" >> {log}; echo "$@" | grep -q {pip_succeeds_at}')
    done = subprocess.run(
        ["sh", ROOT / "scripts/install-torch", build, tmp_path / "python"],
        env={"PATH": f"{tmp_path}:/usr/bin:/bin"},
        capture_output=True,
        text=True,
    )
    installs = [line for line in log.read_text().splitlines() if " install " in line]
    assert ["PyTorch's" if "--index-url" in line else "own" for line in installs] == sources
    assert all(re.search(r" torch==[\d.]+\+cpu$", line) for line in installs)
    assert done.returncode == 2 * (build == "gpu")
    assert said in done.stderr and bool(done.stderr) == bool(said)


def test_ci_accepts_just_the_browsers_that_the_tests_can_start():
    accepted = re.search(r"command -v (chromium.*) >/dev", (ROOT / ".ci/run").read_text())[1]
    assert tuple(accepted.split()) == BROWSERS


def test_no_typer_is_allowed_whose_help_fails_with_todays_click():
    needs = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    (typer,) = (each for each in map(Requirement, needs) if each.name == "typer")
    assert "0.15.3" not in typer.specifier and version("typer") in typer.specifier
