"""What can be checked without emulation or root. deploy/ci-arm and deploy/test-install do the rest."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

DEPLOY = Path(__file__).parents[2] / "deploy"


def run_script(name, *arguments):
    return subprocess.run([sys.executable, DEPLOY / name, *arguments], capture_output=True, text=True)


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")
@pytest.mark.parametrize("name", ["edge-runtime.service", "edge-runtime@.service"])
def test_the_unit_is_valid(tmp_path, name):
    unit = tmp_path / name
    # The program is not installed here, and a missing one is an error.
    unit.write_text((DEPLOY / unit.name).read_text().replace("/opt/edge-runtime/bin/edge-runtime", "/bin/true"))
    done = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert done.returncode == 0
    assert "edge-runtime" not in done.stderr


def test_an_instance_differs_from_the_single_service_only_in_what_is_its_own():
    single, template = ((DEPLOY / f"edge-runtime{mark}.service").read_text().splitlines() for mark in ("", "@"))
    own = {line.partition("=")[0]: line for line, other in zip(template, single, strict=True) if line != other}
    assert {"ExecStart", "StateDirectory", "WorkingDirectory", "Environment"} <= own.keys()
    assert all("%i" in line for line in own.values())


def test_the_comparison_passes_on_the_portable_back_end_and_notices_one_bit(tmp_path, monkeypatch):
    assert run_script("same_detections.py", "write", tmp_path).returncode == 0
    monkeypatch.setenv("EDGE_RUNTIME_BACKEND", "portable")
    assert "equal those on" in run_script("same_detections.py", "check", tmp_path).stdout
    with np.load(tmp_path / "detections.npz") as saved:
        arrays = dict(saved)
    name = "picture 0, boost+parts+scene+context: confidence"
    arrays[name][0] = np.nextafter(arrays[name][0], np.float32(0))
    np.savez(tmp_path / "detections.npz", **arrays)
    done = run_script("same_detections.py", "check", tmp_path)
    assert done.returncode
    assert name in done.stderr


@pytest.mark.parametrize(
    ("config", "model", "error"),
    [
        ('model = "faces"\nsource = "0"', "", ""),
        ('model = "own.edge"\nsource = "0"', "own.edge", ""),
        ('model = "lost.edge"\nsource = "0"', "", "no such model"),
        ('model = "faces"', "", "must give a model and a source"),
        ('model = "faces"\nsource = "0"\nconfirm = 0', "", "confirm must be"),
    ],
)
def test_a_service_configuration_is_checked(tmp_path, config, model, error):
    shutil.copy(Path(__file__).with_name("four_stages.edge"), tmp_path / "own.edge")
    (tmp_path / "door.toml").write_text(config)
    done = run_script("check_config.py", tmp_path / "door.toml")
    assert (done.stdout.strip(), bool(done.returncode)) == (model, bool(error))
    assert error in done.stderr
    assert "Traceback" not in done.stderr
