import json
import re
import socket
import threading
import time
from contextlib import ExitStack, contextmanager, suppress

import pytest
from loop.support import (
    BLUE,
    RED,
    DiscDetector,
    Replay,
    ScriptedCamera,
    free_port,
    passing_disc,
    put_shapes,
    run_loop,
    running,
    scene,
    start_command,
    still_disc,
    wait_until,
)

from edge_runtime import EdgeError
from edge_runtime.loop import Line, Zone
from edge_runtime.loop.live import LiveSource
from edge_runtime.loop.outputs.topics import slug

paho = pytest.importorskip("paho.mqtt.client")

BASE = "edge-runtime/door/"
# As in Home Assistant's mqtt/discovery.py.
DISCOVERY_TOPIC = r"homeassistant/\w+/[a-zA-Z0-9_-]+/[a-zA-Z0-9_-]+/config"


@contextmanager
def listening(broker):
    """Yield {topic: [payloads]}, which fills as messages come."""
    received, subscribed = {}, []
    client = paho.Client(paho.CallbackAPIVersion.VERSION2)
    client.on_connect = lambda *_: client.subscribe("#", qos=1)
    client.on_subscribe = lambda *_: subscribed.append(True)
    client.on_message = lambda _, __, message: received.setdefault(message.topic, []).append(message.payload.decode())
    client.connect("127.0.0.1", broker.port)
    client.loop_start()
    try:
        wait_until(lambda: subscribed)
        yield received
    finally:
        client.disconnect()
        client.loop_stop()


def wait_for(received, leaf, payload):
    wait_until(lambda: received.get(BASE + leaf, [None])[-1] == payload)


def test_a_short_video_delivers_events_totals_and_discovery(broker):
    names = ("a/#", "{{ 1 }}+")
    with listening(broker) as received:
        settings = {"mqtt": f"mqtt://127.0.0.1:{broker.port}", "lines": (Line.parse("gate=0.5,0,0.5,1"),)}
        run_loop(Replay(passing_disc()), DiscDetector(names), name="door", **settings)
        wait_for(received, "availability", "offline")
    events = [json.loads(payload) for payload in received[BASE + "event"]]
    assert [(event["type"], event["label"]) for event in events] == [("enter", "a/#"), ("cross", "a/#")]
    assert received[BASE + "line/gate/forward"][-1] == "1"
    configs = {topic: json.loads(payloads[-1]) for topic, payloads in received.items() if not topic.startswith(BASE)}
    assert all(re.fullmatch(DISCOVERY_TOPIC, topic) for topic in configs)
    assert all(config["state_topic"] in received for config in configs.values())
    totals = [f"gate {way}{of}" for way in ("forward", "backward") for of in ("", *(f" ({name})" for name in names))]
    assert {config["name"] for config in configs.values()} == {"Camera", *names, *totals}
    assert [received[f"{BASE}class/{slug(name)}/line/gate/forward"][-1] for name in names] == ["1", "0"]


def test_the_broker_goes_away_and_returns_empty(broker):
    camera = ScriptedCamera(still_disc)
    with running(LiveSource(camera, "camera"), mqtt=f"127.0.0.1:{broker.port}", name="door") as (_, events):
        with listening(broker) as received:
            wait_for(received, "class/red/count", "1")
        broker.kill()
        camera.show = lambda count: scene((100, 100, RED), (200, 200, BLUE), noise=count)
        wait_until(lambda: len(events) == 2)
        broker.start()
        with listening(broker) as received:
            wait_for(received, "availability", "online")
            wait_for(received, "class/red/count", "1")
            wait_for(received, "class/blue/count", "1")
            camera.show = None
            wait_for(received, "camera", "offline")
            assert any(topic.startswith("homeassistant/") for topic in received)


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
    with (
        listening(broker) as received,
        running(source, mqtt=f"127.0.0.1:{broker.port}", name="door") as (results, events),
    ):
        wait_until(lambda: events and len(results) > 20)
        assert not received
        is_up.set()
        assert json.loads(wait_until(lambda: received.get(BASE + "event"))[0])["type"] == "enter"


def test_the_last_will_reports_a_killed_loop(broker):
    source = f"rtsp://127.0.0.1:{free_port()}/"
    with listening(broker) as received:
        url = f"mqtt://me:hunter2@127.0.0.1:{broker.port}"
        process = start_command("run", "model", "--source", source, "--mqtt", url, "--name", "door")
        try:
            wait_for(received, "availability", "online")
        finally:
            process.kill()
        wait_for(received, "availability", "offline")
    assert "hunter2" not in "".join(process.communicate()) + str(received)


class Wire:
    """A relay to the broker. Its far end stays open when the near one closes, as after a power cut."""

    def __init__(self, broker):
        self.listener, self.far_ends = socket.create_server(("127.0.0.1", 0)), []
        self.url = f"127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self.accept, args=(broker.port,), daemon=True).start()

    def accept(self, port):
        with suppress(OSError):
            while True:
                near, far = self.listener.accept()[0], socket.create_connection(("127.0.0.1", port))
                self.far_ends.append(far)
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self.copy, args=ends, daemon=True).start()

    def copy(self, source, sink):
        with suppress(OSError):
            while data := source.recv(4096):
                sink.sendall(data)


@pytest.mark.parametrize("options", [(), ("--line", "0,0,1,1")], ids=["same id", "another id"])
def test_the_will_of_a_dead_connection_does_not_outlast_a_restart(broker, options):
    wire = Wire(broker)
    command = ("run", "model", "--source", f"rtsp://127.0.0.1:{free_port()}/", "--mqtt", wire.url, "--name", "door")
    with listening(broker) as received, wire.listener, ExitStack() as processes:
        first = processes.enter_context(start_command(*command))
        processes.callback(first.kill)
        wait_for(received, "availability", "online")
        first.kill()
        processes.callback(processes.enter_context(start_command(*command, *options)).kill)
        states = received[BASE + "availability"]
        wait_until(lambda: states.count("online") == 2)
        with suppress(OSError):
            wire.far_ends[0].shutdown(socket.SHUT_RDWR)  # the broker notices at last
        if options:
            wait_until(lambda: states[2:] == ["offline", "online"])
        else:
            time.sleep(0.5)
            assert states in (["online", "online"], ["online", "offline", "online"])


def test_a_total_is_on_disk_before_it_is_published(broker, tmp_path, monkeypatch):
    saving, may_save = threading.Event(), threading.Event()

    def slow_write(path, data):
        saving.set()
        may_save.wait(60)
        path.write_bytes(data)

    monkeypatch.setattr("edge_runtime.loop.state.write_atomically", slow_write)
    source = LiveSource(ScriptedCamera(still_disc), "camera")
    settings = {"mqtt": f"127.0.0.1:{broker.port}", "name": "door", "zones": (Zone.parse("all=0,0,1,1"),)}
    with listening(broker) as received, running(source, **settings):
        assert saving.wait(60)
        time.sleep(0.3)
        early = list(received.get(BASE + "zone/all/total", []))
        may_save.set()
        wait_for(received, "zone/all/total", "1")
    assert "1" not in early


def test_a_shape_that_is_edited_takes_its_topics_and_entities_along(broker):
    source, port = LiveSource(ScriptedCamera(still_disc), "camera"), free_port()
    settings = {"mqtt": f"127.0.0.1:{broker.port}", "name": "door", "zones": (Zone.parse("old=0,0,1,1"),)}
    with listening(broker) as received, running(source, preview=port, **settings):
        wait_for(received, "zone/old/total", "1")
        assert put_shapes(port, [{"kind": "zone", "name": "new", "points": [[0, 0], [1, 1]]}])[0] == 200
        wait_for(received, "class/red/zone/new/total", "1")
        wait_until(lambda: all(payloads[-1] == "" for topic, payloads in dict(received).items() if "old" in topic))
    assert "homeassistant/sensor/edge-runtime_door/zone_old_total/config" in received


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
