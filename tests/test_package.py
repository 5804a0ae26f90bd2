"""The built wheel, and the main job at its full size."""

import json
import os
import stat
import subprocess
import zipfile
from pathlib import Path

import pytest

from gatescope.studies.claims import CLAIMS

ROOT = Path(__file__).parent.parent


def test_the_wheel_runs_outside_the_checkout_from_a_read_only_folder(process, tmp_path):
    built = process("-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=ROOT)
    assert built.code == 0, built.err
    site = tmp_path / "site"
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(site)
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
    assert (tmp_path / "out/report.html").exists()
    assert sorted(site.rglob("*")) == files


@pytest.mark.full
def test_the_quick_replication_finds_a_perfect_model(tmp_path):
    subprocess.run(["make", "replicate", f"OUT={tmp_path}"], cwd=ROOT, check=True)
    claims = {c["id"]: c["verdict"] for c in json.loads((tmp_path / "claims.json").read_text())}
    assert list(claims) == [claim.id for claim in CLAIMS]
    assert claims["perfect-model"] == "replicated"
    assert len(list(tmp_path.glob("runs/main/seed-*/model.safetensors"))) >= 4
