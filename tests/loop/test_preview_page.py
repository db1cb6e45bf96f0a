"""The preview in Chromium."""

import re
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from loop.support import (
    BLUE,
    RED,
    DiscDetector,
    Replay,
    ScriptedCamera,
    ask,
    free_port,
    passing_disc,
    running,
    scene,
    still_disc,
    wait_until,
)

from edge_runtime.loop import Line, Zone
from edge_runtime.loop.live import LiveSource
from edge_runtime.loop.outputs.preview import Preview

GATE = Line.parse("gate=0.5,0,0.5,1")
NAMES = ('<b>"x"</b>', "고양이")


class Page:
    def __init__(self, driver):
        self.driver, self.run, self.cdp = driver, driver.execute_script, driver.execute_cdp_cmd

    def open(self, url, finger=False):
        self.finger = finger
        screen = {"width": 390 if finger else 1280, "height": 800, "deviceScaleFactor": 1, "mobile": finger}
        self.cdp("Emulation.setDeviceMetricsOverride", screen)
        self.cdp("Emulation.setTouchEmulationEnabled", {"enabled": finger})
        self.driver.get(url)
        self.wait_for("#state", "Live")

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def text(self, selector):
        return self.run("return [...document.querySelectorAll(arguments[0])].map(e => e.innerText).join()", selector)

    def wait_for(self, selector, text):
        wait_until(lambda: text in " ".join(self.text(selector).split()), 30)

    def box(self, selector):
        return self.run("return document.querySelector(arguments[0]).getBoundingClientRect().toJSON()", selector)

    def is_dimmed(self):
        return self.run("return getComputedStyle(document.getElementById('stage')).opacity < 0.5")

    def stroke(self, *points):
        """Press at the first of these fractions of the picture, and let go at the last."""
        self.run("scrollTo(0, 0)")
        stage = self.box("#stage")
        places = [{"x": stage["x"] + x * stage["width"], "y": stage["y"] + y * stage["height"]} for x, y in points]
        steps = [("touchStart", "mousePressed", places[0])]
        steps += [("touchMove", "mouseMoved", place) for place in places[1:]]
        for touch, mouse, place in [*steps, ("touchEnd", "mouseReleased", places[-1])]:
            if self.finger:
                self.cdp("Input.dispatchTouchEvent", {"type": touch, "touchPoints": [place] * (touch != "touchEnd")})
            else:
                self.cdp("Input.dispatchMouseEvent", {"type": mouse, "button": "left", "clickCount": 1, **place})

    def draw(self, kind, *strokes):
        self.find(f"button[data-kind={kind}]").click()
        for points in strokes:
            self.stroke(*points)


@pytest.fixture
def page(browser):
    yield Page(browser)
    errors = [entry["message"] for entry in browser.get_log("browser") if entry["source"] == "javascript"]
    browser.get("about:blank")
    assert not [message for message in errors if "Uncaught" in message]


@contextmanager
def loop_at(port, camera=None, detector=None, host="127.0.0.1", **settings):
    source = LiveSource(camera or ScriptedCamera(still_disc, period=0.05), "<i>camera</i>", timeout=60)
    with running(source, detector, preview=f"{host}:{port}", **settings) as (results, _):
        wait_until(lambda: results)
        yield f"http://127.0.0.1:{port}/"


def wait_for_shapes(port, expected):
    def have_arrived():
        shapes = ask(port, "/status.json")[1]["shapes"]
        found = {shape["name"]: [value for point in shape["points"] for value in point] for shape in shapes}
        return found == {name: pytest.approx(values, abs=0.01) for name, values in expected.items()}

    wait_until(have_arrived, 30)


@pytest.mark.parametrize("finger", [False, True], ids=["mouse", "finger"])
def test_shapes_are_drawn_named_moved_and_deleted_and_outlast_a_restart(page, finger):
    port = free_port()
    with loop_at(port) as url:
        page.open(url, finger)
        page.draw("zone", [(0.1, 0.2), (0.5, 0.7)])
        page.wait_for("li.zone", "all 1 1")
        page.find("li.zone .name").send_keys("\ue009a\ue000", "문 <i>\n")
        page.draw("line", [(0.6, 0.1)], [(0.6, 0.9)])
        assert page.box(".arrow")["right"] > page.box(".line .outline")["right"] + 20
        page.stroke((0.6, 0.3), (0.7, 0.3))
        page.stroke((0.7, 0.9), (0.7, 0.8))
        page.find("li.line .flip").click()
        assert page.box(".arrow")["left"] < page.box(".line .outline")["left"] - 20
        page.draw("mask", [(0.1, 0.1)], [(0.6, 0.3)], [(0.2, 0.9)], [(0.1, 0.1)])
        kept = {"문 <i>": [0.1, 0.2, 0.5, 0.2, 0.5, 0.7, 0.1, 0.7], "line1": [0.7, 0.8, 0.7, 0.1]}
        wait_for_shapes(port, kept | {"mask1": [0.1, 0.1, 0.6, 0.3, 0.2, 0.9]})
        wait_until(lambda: not page.text("#boxes"))
        page.find("li.mask .delete").click()
        page.find("li.line .delete").click()
        page.find("#undo").click()
        wait_for_shapes(port, kept)
        assert page.run("return document.documentElement.scrollWidth") <= (390 if finger else 1280)
    with loop_at(port):
        wait_for_shapes(port, kept)
        page.wait_for("#state", "Live")
        assert page.text("#tags .tag") == "문 <i>,line1"


def test_a_refused_edit_is_explained_and_taken_back(page):
    with loop_at(free_port(), lines=(GATE, Line.parse("b=0,0,1,1"))) as url:
        page.open(url)
        page.find("li.line .name").send_keys("\ue009a\ue000", "b\n")
        page.wait_for("#message", "there is a line named 'b' already")
        assert page.find("li.line .name").get_property("value") == "gate"


@pytest.mark.parametrize("size", [(160, 120), (1920, 1440)])
def test_labels_are_text_of_one_size_and_counts_are_by_class(page, size):
    image = scene((100, 100, RED), (300, 20, BLUE), size=size)
    camera = ScriptedCamera(lambda _: image, period=0.1)
    with loop_at(free_port(), camera, DiscDetector(NAMES), zones=(Zone.parse("0,0,1,1"),)) as url:
        page.open(url, finger=True)
        page.wait_for("li.zone", 'all 2 2 <b>"x"</b> 1 고양이 1')
        page.wait_for("#boxes .tag", '<b>"x"</b> #1 0.90,고양이 #2 0.90')
        assert (page.text("#source"), page.text("#present span")) == ("<i>camera</i>", '<b>"x"</b>: 1,고양이: 1')
        stage, box, tag = page.box("#stage"), page.box(".box"), page.box("#boxes .tag:last-child")
        assert (box["x"] + box["width"] / 2 - stage["x"]) / stage["width"] == pytest.approx(100 / 320, abs=0.01)
        assert tag["height"] >= 16 and tag["right"] <= stage["right"] + 1 <= 390


@pytest.mark.parametrize("stuck", ["status", "picture", "find"])
def test_a_hang_is_first_reported_under_three_seconds_and_the_page_recovers(page, monkeypatch, stuck):
    """The server accepts a request for the status or the picture and never answers, or the detector hangs."""
    is_free, owner = threading.Event(), DiscDetector if stuck == "find" else Preview
    method = getattr(owner, stuck)
    is_over = threading.Event()

    def may_hang(*given, **named):
        if not is_free.is_set():
            (is_free if stuck == "find" else is_over).wait(60)
        return method(*given, **named)

    monkeypatch.setattr(owner, stuck, may_hang)
    is_free.set()
    with loop_at(free_port(), full_scan=True) as url:
        page.open(url)
        page.run(
            "const problem = document.getElementById('problem'); window.said = [];"
            "new MutationObserver(() => said.push(problem.textContent)).observe(problem, {childList: true})"
        )
        is_free.clear()
        try:
            wait_until(page.is_dimmed)
            assert "for 2 s" in page.run("return said[0]")
            assert not page.find("#fps").is_displayed()
        finally:
            is_free.set()
        page.wait_for("#state", "Live")
        assert not page.is_dimmed()
        is_over.set()


def test_an_outage_dims_the_picture_and_shapes_can_still_be_edited(page):
    camera = ScriptedCamera(still_disc, period=0.05)
    with loop_at(port := free_port(), camera, lines=(GATE,)) as url:
        page.open(url)
        camera.show = None
        page.wait_for("#problem", "The camera is unplugged")
        assert page.is_dimmed()
        page.find("li.line .delete").click()
        wait_until(lambda: ask(port, "/status.json")[1]["counts"]["lines"] == {})


def test_a_video_s_end_is_shown_as_an_end(page):
    port, may_play = free_port(), threading.Event()

    def images():
        while not may_play.wait(0.1):
            yield scene()
        yield from passing_disc()[15:28]

    with running(Replay(images()), preview=port, lines=(GATE,)) as (results, _):
        try:
            wait_until(lambda: results)
            page.open(f"http://127.0.0.1:{port}/")
        finally:
            may_play.set()
        page.wait_for("#state", "Ended")
    time.sleep(2.3)  # longer than the page bears silence
    page.wait_for("li.line", "all 1 0")
    assert "has ended" in page.text("#problem") and not page.is_dimmed()


def test_beyond_loopback_the_page_edits_only_with_the_token(page, caplog):
    with loop_at(port := free_port(), host="0.0.0.0") as url:
        page.open(url)
        assert not page.find("#tools").is_displayed()
        page.find("#token").send_keys(re.search(r"#token=(\S+)", caplog.text)[1], "\n")
        wait_until(page.find("#tools").is_displayed)
    caplog.clear()
    with loop_at(port, host="0.0.0.0"):
        page.open(url + re.search(r"#token=\S+", caplog.text)[0])
        wait_until(page.find("#tools").is_displayed)
        page.draw("line", [(0.5, 0.1), (0.5, 0.9)])
        wait_for_shapes(port, {"line1": [0.5, 0.1, 0.5, 0.9]})
        assert "token" not in page.driver.current_url


def test_another_site_s_page_can_neither_edit_nor_frame_the_preview(page):
    class Site(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(f"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n<iframe src={url}></iframe>".encode())

    attempt = """
        const [url, version, done] = arguments, body = JSON.stringify({version, shapes: []});
        Promise.allSettled([
            fetch(url, {method: "PUT", body}), fetch(url, {method: "POST", body, mode: "no-cors"}),
        ]).then(done);
    """
    with loop_at(port := free_port(), lines=(GATE,)) as url, ThreadingHTTPServer(("127.0.0.1", 0), Site) as site:
        threading.Thread(target=site.serve_forever, args=(0.05,), daemon=True).start()
        page.driver.get(f"http://127.0.0.1:{site.server_port}/")
        site.shutdown()
        page.driver.execute_async_script(attempt, url + "shapes.json", ask(port, "/status.json")[1]["version"])
        assert len(ask(port, "/status.json")[1]["shapes"]) == 1
        page.driver.switch_to.frame(0)
        assert not page.text("#tools")
        page.driver.switch_to.default_content()
