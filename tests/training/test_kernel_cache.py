"""The compiled kernel's cache."""

import os
import platform
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import llvmlite.binding
import pytest

from gatescope import errors, files
from gatescope.training import tables
from gatescope.training.tables import compiler, prepare, processor


def test_the_cache_key_follows_every_source_file(tmp_path):
    package = Path(shutil.copytree(Path(tables.__file__).parent, tmp_path / "tables"))
    keys = [compiler.fingerprint(package)]
    assert keys == [compiler.fingerprint()]
    for source in package.glob("*.py"):
        source.write_bytes(source.read_bytes() + b"#")
        keys.append(compiler.fingerprint(package))
    assert len(set(keys)) == len(keys) > 10


def test_each_processor_has_its_own_cache(monkeypatch):
    ours = compiler.fingerprint()
    monkeypatch.setattr(compiler, "TARGET", (*compiler.TARGET[:2], "+other"))
    assert compiler.fingerprint() != ours


@pytest.mark.parametrize("machine", ["ARM64", "AMD64"])
def test_the_target_is_llvms_whatever_the_system_calls_the_machine(monkeypatch, machine):
    """Python for x64, on Windows for ARM, is told ARM64."""
    monkeypatch.setattr(platform, "machine", lambda: machine)
    found = runpy.run_path(processor.__file__)
    triple = llvmlite.binding.get_process_triple()
    assert found["TARGET"][0] == triple
    assert found["X86"] == ("x86_64" in triple) != found["ARM"]


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache and temporary folder, and the compiled kernel's bytes to put in them."""
    prepare()
    payload = compiler._read()
    (tmp_path / "temp").mkdir()
    monkeypatch.setenv("GATESCOPE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "temp"))
    return tmp_path, payload


def test_a_damaged_cache_is_ignored(cache):
    folder, payload = cache
    compiler._write(payload)
    assert compiler._read() == payload
    (file,) = (folder / "cache").iterdir()
    file.write_bytes(file.read_bytes()[:-1])
    assert compiler._read() is None


def test_an_unwritable_cache_falls_back_to_a_private_temporary_folder_or_none(cache):
    folder, payload = cache
    (folder / "cache").touch()  # unlike permissions, a file in the way stops root too
    compiler._write(payload)
    assert compiler._read() == payload
    (private,) = (folder / "temp").iterdir()
    if hasattr(os, "getuid"):
        private.chmod(0o777)
        assert compiler._read() is None
    shutil.rmtree(folder / "temp")
    compiler._write(payload)
    assert compiler._read() is None


def test_a_numba_that_cannot_save_or_load_still_compiles(cache, monkeypatch):
    compiler._write(cache[1])
    monkeypatch.delattr(compiler.CompileResult, "_rebuild")
    monkeypatch.setattr(compiler, "_compile", lambda: "a result without _reduce")
    assert compiler.compiled.__wrapped__() == "a result without _reduce"


def test_an_install_loads_silently_and_writes_nothing_until_its_source_changes(cache):
    folder, payload = cache
    compiler._write(payload)
    package = folder / "site" / "gatescope" / "training" / "tables"
    shutil.copytree(Path(tables.__file__).parent, package, ignore=shutil.ignore_patterns("*.pyc"))
    for parent in package.parents[:2]:
        (parent / "__init__.py").touch()
    for module in errors, files:
        shutil.copy(module.__file__, package.parents[1])

    def start(script):
        path = os.pathsep.join([str(folder / "site"), *sys.path])
        environment = os.environ | {"PYTHONPATH": path, "TMPDIR": str(folder / "temp")}
        command = [sys.executable, "-B", "-c", f"from gatescope.training.tables import *; {script}"]
        return subprocess.Popen(
            command, cwd=folder, env=environment, stderr=subprocess.PIPE, text=True
        )

    before = sorted(package.rglob("*"))
    with start("prepare()") as first, start("prepare()") as second:
        assert (first.stderr.read(), second.stderr.read()) == ("", "")
    assert (first.returncode, second.returncode) == (0, 0)
    assert sorted(package.rglob("*")) == before

    with (package / "vectors.py").open("a") as source:
        source.write("# changed\n")
    with start("prepare()") as changed:
        announcement = changed.stderr.readline()
        changed.kill()  # it has shown that it will not use the stale kernel
    assert announcement.startswith("Compiling")
