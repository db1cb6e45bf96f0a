"""What every command does with repeated options and missing libraries, and what each platform builds."""

import runpy
import shlex
import sys
from pathlib import Path

import pytest

from edge_runtime.cli import main
from edge_runtime.errors import describe_error


@pytest.mark.parametrize(
    "command",
    [
        "run faces --source a.mp4 --source b.mp4",
        "detect faces a.png --threshold=0.2 --thresh 0.3",
        "detect faces a.png --labels a --labels b",
        "export faces -o a.onnx --output b.onnx",
    ],
)
def test_an_option_with_one_value_cannot_be_repeated(command, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(command.split())
    assert "may be given only once" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("module", "wanted"), [("paho.mqtt", {"paho-mqtt>=2"}), ("onnxruntime", {"onnx>=1.16", "onnxruntime>=1.20"})]
)
def test_the_hint_for_a_missing_library_names_this_environment_s_pip(module, wanted):
    words = shlex.split(describe_error(ModuleNotFoundError(name=module)).partition(": run ")[2])
    assert words[:4] == [sys.executable, "-m", "pip", "install"]
    assert set(words[4:]) == wanted


def test_a_universal_mac_build_has_vector_kernels_for_both_cpus(monkeypatch):
    pytest.importorskip("Cython")
    monkeypatch.setattr("sysconfig.get_platform", lambda: "macosx-10.9-universal2")
    monkeypatch.setattr(pytest.importorskip("setuptools"), "setup", lambda **_: None)
    monkeypatch.setenv("EDGE_BUILD_ONLY", "nothing")
    flags = runpy.run_path(str(Path(__file__).parents[2] / "setup.py"))["back_ends"]()
    assert (flags["avx2"][:2], flags["neon"][:2]) == (["-arch", "x86_64"], ["-arch", "arm64"])
