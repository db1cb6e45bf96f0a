import json
import re
import threading
from contextlib import contextmanager

import pytest
from loop.support import (
    BLUE,
    RED,
    DiscDetector,
    Replay,
    ScriptedCamera,
    free_port,
    passing_disc,
    run_loop,
    running,
    scene,
    start_command,
    still_disc,
    wait_until,
)

from edge_runtime import EdgeError
from edge_runtime.loop import Line
from edge_runtime.loop.live import LiveSource
from edge_runtime.loop.outputs.topics import slug

paho = pytest.importorskip("paho.mqtt.client")

BASE = "edge-runtime/door/"
# As in Home Assistant's mqtt/discovery.py.
DISCOVERY_TOPIC = r"homeassistant/\w+/[a-zA-Z0-9_-]+/[a-zA-Z0-9_-]+/config"


@contextmanager
def listening(broker):
    """Yield {topic: [payloads]}, which fills as messages come."""
    heard, subscribed = {}, []
    client = paho.Client(paho.CallbackAPIVersion.VERSION2)
    client.on_connect = lambda *_: client.subscribe("#", qos=1)
    client.on_subscribe = lambda *_: subscribed.append(True)
    client.on_message = lambda _, __, message: heard.setdefault(message.topic, []).append(message.payload.decode())
    client.connect("127.0.0.1", broker.port)
    client.loop_start()
    try:
        wait_until(lambda: subscribed)
        yield heard
    finally:
        client.disconnect()
        client.loop_stop()


def wait_for(heard, leaf, payload):
    wait_until(lambda: heard.get(BASE + leaf, [None])[-1] == payload)


def test_a_short_video_delivers_events_totals_and_discovery(broker):
    names = ("a/#", "{{ 1 }}+")
    with listening(broker) as heard:
        settings = {"mqtt": f"mqtt://127.0.0.1:{broker.port}", "lines": (Line.parse("gate=0.5,0,0.5,1"),)}
        run_loop(Replay(passing_disc()), DiscDetector(names), name="door", **settings)
        wait_for(heard, "availability", "offline")
    events = [json.loads(payload) for payload in heard[BASE + "event"]]
    assert [(event["type"], event["label"]) for event in events] == [("enter", "a/#"), ("cross", "a/#")]
    assert heard[BASE + "line/gate/forward"][-1] == "1"
    configs = {topic: json.loads(payloads[-1]) for topic, payloads in heard.items() if not topic.startswith(BASE)}
    assert all(re.fullmatch(DISCOVERY_TOPIC, topic) for topic in configs)
    assert all(config["state_topic"] in heard for config in configs.values())
    assert {config["name"] for config in configs.values()} == {"Camera", *names, "gate forward", "gate backward"}


def test_the_broker_goes_away_and_returns_empty(broker):
    camera = ScriptedCamera(still_disc)
    with running(LiveSource(camera, "camera"), mqtt=f"127.0.0.1:{broker.port}", name="door") as (_, events):
        with listening(broker) as heard:
            wait_for(heard, "class/red/count", "1")
        broker.kill()
        camera.show = lambda count: scene((100, 100, RED), (200, 200, BLUE), noise=count)
        wait_until(lambda: len(events) == 2)
        broker.start()
        with listening(broker) as heard:
            wait_for(heard, "availability", "online")
            wait_for(heard, "class/red/count", "1")
            wait_for(heard, "class/blue/count", "1")
            camera.show = None
            wait_for(heard, "camera", "offline")
            assert any(topic.startswith("homeassistant/") for topic in heard)


def test_events_wait_for_a_broker_that_is_down(broker, monkeypatch):
    is_up = threading.Event()

    class Cut(paho.Client):
        """Only the loop is cut off, so that the listener is there before it."""

        def reconnect(self):
            if not is_up.is_set():
                raise ConnectionRefusedError
            return super().reconnect()

    monkeypatch.setattr("edge_runtime.loop.outputs.mqtt.Client", Cut)
    source = LiveSource(ScriptedCamera(still_disc), "camera")
    with listening(broker) as heard, running(source, mqtt=f"127.0.0.1:{broker.port}", name="door") as (results, events):
        wait_until(lambda: events and len(results) > 20)
        assert not heard
        is_up.set()
        assert json.loads(wait_until(lambda: heard.get(BASE + "event"))[0])["type"] == "enter"


def test_the_last_will_reports_a_killed_loop(broker):
    source = f"rtsp://127.0.0.1:{free_port()}/"
    with listening(broker) as heard:
        url = f"mqtt://me:hunter2@127.0.0.1:{broker.port}"
        process = start_command("run", "model", "--source", source, "--mqtt", url, "--name", "door")
        try:
            wait_for(heard, "availability", "online")
        finally:
            process.kill()
        wait_for(heard, "availability", "offline")
    assert "hunter2" not in "".join(process.communicate()) + str(heard)


def test_a_video_ends_although_the_broker_is_down():
    summary, _ = run_loop(Replay(passing_disc()), mqtt=f"127.0.0.1:{free_port()}")
    assert summary.frames == 40
    assert list(summary.unwritten.values()) == [1]


@pytest.mark.parametrize(
    "url", ["http://127.0.0.1:1", "mqtt://me:hunter2/@127.0.0.1", "mqtt://127.0.0.1:1/a/+", "mqtt://"]
)
def test_bad_urls_are_refused(url):
    with pytest.raises(EdgeError, match="expected mqtt") as refusal:
        run_loop(Replay([]), mqtt=url)
    assert "hunter2" not in str(refusal.value)


def test_different_names_get_different_topics():
    names = ["a b", "a_b", "a/b", "고양이", "개", "", "x" * 99, "x" * 100]
    assert len(set(map(slug, names))) == len(names)
