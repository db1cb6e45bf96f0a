"""Events and counts to an MQTT broker. docs/mqtt.md lists the topics."""

import json
import logging
import socket
import threading
import time
import zlib
from contextlib import suppress
from typing import Any
from urllib.parse import unquote, urlsplit

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode

from ...errors import EdgeError
from ..results import Counts, Event, FrameResult
from ..settings import Settings
from ..sources import redact
from ..state import StateFile
from .output import Output
from .topics import Topics

logger = logging.getLogger(__name__)

MAX_HELD_EVENTS = 1000
RETRY_SECONDS = (1, 30)
_PORTS = {"mqtt": 1883, "mqtts": 8883}
_KEEPALIVE_SECONDS = 30


class Mqtt(Output):
    """Holds events back while the broker is away, and sends all counts anew when it returns."""

    def __init__(self, url: str, settings: Settings, counts: Counts, state: StateFile) -> None:
        url = url if "://" in url else f"mqtt://{url}"
        super().__init__(redact(url), capacity=MAX_HELD_EVENTS)
        advice = f"{self.name}: expected mqtt[s]://[user:password@]host[:port][/prefix]"
        try:
            parts = urlsplit(url)
            port = parts.port or _PORTS[parts.scheme]
        except (ValueError, KeyError):
            raise EdgeError(f"{advice}, with the password percent-encoded") from None
        prefix = unquote(parts.path).strip("/") or "edge-runtime"
        wildcards = set("+#\0") & set(prefix + settings.discovery)
        if parts.scheme not in _PORTS or not parts.hostname or "#" in url or wildcards:
            raise EdgeError(f"{advice}, with no + or # in a topic")
        self._topics = Topics(prefix, settings.name or socket.gethostname())
        self._discovery = settings.discovery
        self._state, self._camera = state, "offline"
        self._counts = self._saved_counts = counts
        self._retained: dict[str, str] = {}  # as last sent
        self._retained_lock = threading.Lock()
        self._answered = threading.Event()  # the first attempt to connect has ended, either way
        self._held = 0  # events that wait in paho's queue for a connection

        # With the same id after a power cut, the broker ends the dead connection before it accepts the new one.
        # Two loops on one camera differ in their options, and must not throw each other out.
        identity = repr((self._topics(""), state.camera, settings.classes, settings.shapes.to_points()))
        client_id = f"edge-runtime-{zlib.crc32(identity.encode()):08x}"
        client = self._client = Client(CallbackAPIVersion.VERSION2, client_id)
        if parts.username:
            client.username_pw_set(unquote(parts.username), unquote(parts.password or ""))
        if parts.scheme == "mqtts":
            client.tls_set()
        client.will_set(self._topics("availability"), "offline", qos=1, retain=True)
        client.max_queued_messages_set(MAX_HELD_EVENTS)
        client.reconnect_delay_set(*RETRY_SECONDS)
        client.on_connect = self._on_connect
        client.on_connect_fail = lambda *_: self._on_failure("cannot reach the broker, retrying")
        client.on_message = self._on_availability
        client.on_disconnect = self._on_disconnect
        client.connect_async(parts.hostname, port, _KEEPALIVE_SECONDS)

    def on_frame(self, result: FrameResult) -> None:
        """Announce the camera at its first frame."""
        if self._camera == "offline":
            self._camera = "online"
            self.submit(None)

    def on_event(self, event: Event, counts: Counts) -> None:
        """Queue the event."""
        if event.type == "outage":
            self._camera = "offline"
        self.submit(event)

    def on_counts(self, counts: Counts) -> None:
        """Have the values published."""
        self._counts = counts
        if not self._items:
            self.submit(None)

    def prepare(self) -> None:
        """Start paho's thread, which connects and reconnects."""
        self._client.loop_start()

    def write(self, item: Event | None) -> None:
        """Publish an event, and after the last of a burst the retained values that have changed."""
        if item:
            topic, payload = self._topics("event"), json.dumps(item.to_record())
            while self._client.publish(topic, payload, 1).rc == MQTTErrorCode.MQTT_ERR_QUEUE_SIZE:
                if not self._client.is_connected():
                    raise OSError(f"the broker is away and {MAX_HELD_EVENTS} events are waiting")
                time.sleep(0.01)
            self._held += not self._client.is_connected()
        while not self._items and self._state.is_waiting:  # totals wait for the disk, and events do not
            time.sleep(0.01)
        if not self._items:
            self._save_counts()
            self._publish_values()

    def release(self) -> None:
        """Say goodbye: after a clean disconnect the broker does not send the will."""
        client = self._client
        self._answered.wait(_KEEPALIVE_SECONDS)  # a short video may end before the connection is made
        try:
            if client.is_connected():
                self._camera = "offline"
                self._save_counts()
                self._publish_values()
                # Messages are acknowledged in order, so this one vouches for all before it.
                goodbye = client.publish(self._topics("availability"), "offline", 1, retain=True)
                goodbye.wait_for_publish(_KEEPALIVE_SECONDS)
                self.lost += not goodbye.is_published()
            else:
                self.lost += max(self._held, 1)  # the counts, if no event
        finally:
            client.disconnect()
            client.loop_stop()

    def _save_counts(self) -> None:
        """Save totals before they are published, so that none falls back after a power cut."""
        counts = self._counts
        with suppress(OSError, EdgeError):  # SavedTotals reports it
            self._state.save_totals()
        self._saved_counts = counts

    def _publish_values(self, again: bool = False) -> None:
        """Send at QoS 0: a value that is lost with its connection is sent `again` on the next."""
        with self._retained_lock:
            counts = self._saved_counts
            values = self._topics.discovery(self._discovery, counts) if self._discovery else {}
            values |= {self._topics("camera"): self._camera, **self._topics.values(counts)}
            # An empty payload removes the value, or the entity, of a shape that was deleted.
            for topic, payload in (dict.fromkeys(self._retained, "") | values).items():
                if (again or self._retained.get(topic) != payload) and self._client.is_connected():
                    self._client.publish(topic, payload, retain=True)
                    self._retained[topic] = payload

    def _on_connect(self, client: Client, _data: Any, _flags: Any, reason: Any, _more: Any) -> None:
        if reason.is_failure:
            self._on_failure(f"the broker refuses the connection ({reason})")
            return
        self._held = 0
        logger.info("%s: publishing under %s", self.name, self._topics(""))
        self._publish_values(again=True)
        client.publish(self._topics("availability"), "online", retain=True)
        client.subscribe(self._topics("availability"))
        self._answered.set()

    def _on_availability(self, client: Client, _data: Any, message: MQTTMessage) -> None:
        """Correct the late will of a dead connection that had another id."""
        if message.payload == b"offline" and not self._finishing.is_set():
            client.publish(message.topic, "online", retain=True)

    def _on_failure(self, problem: str) -> None:
        self.complain(problem)
        self._answered.set()

    def _on_disconnect(self, *_: Any) -> None:
        self._answered.set()
        if not self._finishing.is_set():
            self.complain("lost the broker, retrying")
