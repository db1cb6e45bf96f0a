import json
import tomllib
from dataclasses import replace

import pytest
from loop.support import ScriptedCamera, still_disc

from edge_runtime import NativeDetector
from edge_runtime.cli import main
from edge_runtime.loop.live import LiveSource
from edge_runtime.profiling import Feed, Setup
from edge_runtime.profiling.tuning import Timing, choices, first_to_reach, run_trial

SIZE = (320, 240)


@pytest.fixture(scope="module")
def ranked(model_file):
    return choices(Setup(model_file), SIZE)


def scripted_trial(setup):
    """A device on which time goes with effort, and falls with the square of min_size."""
    return Timing({"fast": 10, "balanced": 20, "best": 80}[setup.effort] * min(1, (30 / (setup.min_size or 30)) ** 2))


def found_fraction(choice):
    return choice.mean_ap * (1 - choice.too_small)


@pytest.mark.parametrize("target", [5, 20, 70, 150, 400])
def test_no_more_accurate_choice_reaches_the_target(ranked, target):
    tuning = first_to_reach(ranked, ranked[0], target, scripted_trial)
    quick = [choice for choice in ranked if scripted_trial(choice.setup).p95_ms <= 1e3 / target]
    assert tuning.reached
    assert tuning.choice in quick
    assert found_fraction(tuning.choice) == max(map(found_fraction, quick))


def test_the_cost_is_stated(ranked):
    default = next(choice for choice in ranked if choice.setup.effort == "balanced")
    tuning = first_to_reach(ranked, default, 400, scripted_trial)
    text = " ".join(tuning.explanation())
    assert tuning.choice.smallest > default.smallest
    assert f"mean AP {tuning.choice.mean_ap:.3f}, against 0.900" in text
    assert f"from {tuning.choice.smallest:.0f} pixels, against {default.smallest:.0f}" in text
    assert f"{tuning.choice.too_small:.0%} of objects" in text


def test_a_target_out_of_reach_gives_the_quickest(ranked):
    tuning = first_to_reach(ranked, ranked[0], 1e6, scripted_trial)
    assert not tuning.reached
    assert tuning.trial.p95_ms == min(scripted_trial(choice.setup).p95_ms for choice in ranked)


def test_a_slow_camera_is_blamed_and_no_accuracy_is_given_up(ranked):
    tuning = first_to_reach(ranked, ranked[0], 30, lambda _: Timing(5.0, camera_fps=15.0))
    assert (tuning.reached, tuning.choice) == (False, ranked[0])
    assert "camera gives only 15.0 fps" in " ".join(tuning.explanation())
    assert first_to_reach(ranked, ranked[0], 30, lambda _: Timing(5.0, camera_fps=29.97)).reached


def test_a_trial_measures_the_camera(model_file, monkeypatch):
    monkeypatch.setattr(
        "edge_runtime.profiling.feed.open_source", lambda *_: LiveSource(ScriptedCamera(still_disc, 0.02), "camera")
    )
    assert 0 < run_trial(Setup(model_file), Feed("0"), 1.0).camera_fps <= 55


def test_a_model_without_figures_gives_up_effort_before_small_objects(shapes_model, tmp_path):
    NativeDetector(replace(shapes_model, stages=("boost",), provenance={})).save(tmp_path / "bare.edge")
    ranked = choices(Setup(str(tmp_path / "bare.edge")), SIZE)
    assert [choice.setup.effort for choice in ranked if choice.setup.min_size is None] == ["best", "balanced", "fast"]
    assert ranked[2].setup.min_size is None
    assert "no held-back figure" in " ".join(first_to_reach(ranked, ranked[1], 5, scripted_trial).explanation())


def test_a_password_stays_out_of_the_configuration(ranked):
    text = first_to_reach(ranked, ranked[0], 5, scripted_trial).configuration(Feed("rtsp://me:secret@camera/live"))
    assert "secret" not in text
    assert "source" not in tomllib.loads(text)


def test_run_takes_the_printed_configuration(model_file, pictures, tmp_path, capsys):
    options = ["--source", pictures, "--size", "300x200", "--threads", "1", "--seconds", "0.05"]
    assert main(["profile", model_file, *options, "--target-fps", "0.1"]) == 0
    text = capsys.readouterr().out
    expected = {"model": model_file, "source": pictures, "size": [300, 200], "threads": 1, "effort": "best"}
    assert tomllib.loads(text) == expected
    (tmp_path / "run.toml").write_text(text, encoding="utf-8")
    assert main(["run", "--config", str(tmp_path / "run.toml"), "--jsonl", str(tmp_path / "frames.jsonl")]) == 0
    assert len((tmp_path / "frames.jsonl").read_text().splitlines()) == 3


def test_the_command_fails_on_a_target_out_of_reach(model_file, capsys):
    options = ["--effort", "fast", "--size", "160x120", "--threads", "1", "--seconds", "0.05", "--json"]
    assert main(["profile", model_file, *options, "--target-fps", "1e9"]) == 1
    target = json.loads(capsys.readouterr().out)["target"]
    assert (target["reached"], target["choice"]["setup"]["effort"]) == (False, "fast")
    assert "NOT reached" in target["configuration"]
