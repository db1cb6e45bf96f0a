"""The evaluation report in Chromium."""

import label_files as files
import pytest
from scripted import Scripted

import edge_export
from edge_export.evaluation.report import write_report

CAT = ("cat", 10, 20, 50, 60)
ERRORS = [
    [(*CAT, 0.95), (*CAT, 0.6)],
    [("dog", *CAT[1:], 0.9)],
    [("cat", 10, 20, 50, 35, 0.8)],
    *[[(*CAT, 0.75), ("dog", 70, 0, 90, 10, 0.55)]] * 14,
]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    truth = {f"day/{'long_name_' * 8}{index:02}.jpg": [CAT] for index in range(17)}
    files.make_set(folder / "set", files.coco, truth | {"night/a.jpg": [("dog", *CAT[1:])]})
    detector = Scripted(("cat", "dog"), lambda index: [*ERRORS, []][index])
    evaluation = edge_export.evaluate(detector, folder / "set", effort="best")
    return write_report(evaluation, folder, "my model.edge on set", "my model.edge").as_uri()


@pytest.mark.parametrize("width", [390, 1280])
def test_a_threshold_is_chosen_and_errors_are_told_apart(browser, report, width):
    def shown(selector):
        return [element.text for element in browser.find_elements("css selector", selector) if element.is_displayed()]

    screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": width < 500}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    browser.execute_cdp_cmd("Emulation.setTouchEmulationEnabled", {"enabled": False})
    browser.get(report)
    assert "threshold 0.5; effort best" in shown("#options")[0]
    assert shown(".command pre")[0] == "edge-runtime detect 'my model.edge' PICTURES --threshold 0.5 --effort best"
    browser.find_element("xpath", "//label[starts-with(normalize-space(), '0.7')]").click()
    assert [command.split("--threshold ")[1] for command in shown(".command pre")] == ["0.7 --effort best"] * 2

    assert shown(".errors h2") == [
        "False alarms: 14",
        "Wrong classes: 1",
        "Loose boxes: 1",
        "Second boxes: 1",
        "Misses: 3",
    ]
    assert "night/a.jpg" in shown("figcaption small")
    assert shown("summary") == ["These are the worst 12 of 14. The other 2 are listed here."]
    browser.find_element("css selector", "summary").click()
    assert len(shown("details li")) == 2

    assert browser.execute_script("return [...document.images].every(image => image.naturalWidth > 0)")
    assert browser.execute_script("return document.documentElement.scrollWidth") <= width
    overflows = "return [...document.querySelectorAll('.scroll')].some(e => e.scrollWidth > e.clientWidth)"
    assert not browser.execute_script(overflows)
