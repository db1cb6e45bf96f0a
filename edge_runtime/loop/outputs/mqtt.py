"""Events and counts to an MQTT broker. docs/mqtt.md lists the topics."""

import json
import logging
import socket
import threading
import time
from typing import Any
from urllib.parse import unquote, urlsplit

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode

from ...errors import EdgeError
from ..results import Counts, Event, FrameResult
from ..settings import Settings
from ..sources import redact
from .output import Output
from .topics import Topics

logger = logging.getLogger(__name__)

MAX_HELD_EVENTS = 1000
RETRY_SECONDS = (1, 30)
_PORTS = {"mqtt": 1883, "mqtts": 8883}
_KEEPALIVE_SECONDS = 30


class Mqtt(Output):
    """Holds events back while the broker is away, and sends all counts anew when it returns."""

    def __init__(self, url: str, settings: Settings, counts: Counts) -> None:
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
        self._counts, self._camera = counts, "offline"
        self._retained: dict[str, str] = {}  # as sent on this connection
        self._retained_lock = threading.Lock()
        self._answered = threading.Event()  # the first attempt to connect has ended, either way
        self._held = 0  # events that wait in paho's queue for a connection

        client = self._client = Client(CallbackAPIVersion.VERSION2)
        if parts.username:
            client.username_pw_set(unquote(parts.username), unquote(parts.password or ""))
        if parts.scheme == "mqtts":
            client.tls_set()
        client.will_set(self._topics("availability"), "offline", qos=1, retain=True)
        client.max_queued_messages_set(MAX_HELD_EVENTS)
        client.reconnect_delay_set(*RETRY_SECONDS)
        client.on_connect = self._on_connect
        client.on_connect_fail = lambda *_: self._on_failure("cannot reach the broker, retrying")
        client.on_disconnect = self._on_disconnect
        client.connect_async(parts.hostname, port, _KEEPALIVE_SECONDS)

    def on_frame(self, result: FrameResult) -> None:
        """Announce the camera at its first frame."""
        if self._camera == "offline":
            self._camera = "online"
            self.submit(None)

    def on_event(self, event: Event, counts: Counts) -> None:
        """Queue the event, and with it the counts that it changed."""
        self._counts = counts
        if event.type == "outage":
            self._camera = "offline"
        self.submit(event)

    def prepare(self) -> None:
        """Start paho's thread, which connects and reconnects."""
        self._client.loop_start()

    def write(self, item: Event | None) -> None:
        """Publish an event, and the retained values that differ from those last sent."""
        if item:
            topic, payload = self._topics("event"), json.dumps(item.to_record())
            while self._client.publish(topic, payload, 1).rc == MQTTErrorCode.MQTT_ERR_QUEUE_SIZE:
                if not self._client.is_connected():
                    raise OSError(f"the broker is away and {MAX_HELD_EVENTS} events are waiting")
                time.sleep(0.01)
            self._held += not self._client.is_connected()
        self._publish_values()

    def release(self) -> None:
        """Say goodbye: after a clean disconnect the broker does not send the will."""
        client = self._client
        self._answered.wait(_KEEPALIVE_SECONDS)  # a short video may end before the connection is made
        try:
            if client.is_connected():
                self._camera = "offline"
                self._publish_values()
                # Messages are acknowledged in order, so this one vouches for all before it.
                goodbye = client.publish(self._topics("availability"), "offline", 1, retain=True)
                goodbye.wait_for_publish(_KEEPALIVE_SECONDS)
            else:
                self.lost += self._held
        finally:
            client.disconnect()
            client.loop_stop()

    def _publish_values(self) -> None:
        """Send at QoS 0: a value that is lost with its connection is sent again on the next."""
        with self._retained_lock:
            values = {self._topics("camera"): self._camera, **self._topics.values(self._counts)}
            for topic, payload in values.items():
                if self._retained.get(topic) != payload and self._client.is_connected():
                    self._client.publish(topic, payload, retain=True)
                    self._retained[topic] = payload

    def _on_connect(self, client: Client, _data: Any, _flags: Any, reason: Any, _more: Any) -> None:
        if reason.is_failure:
            self._on_failure(f"the broker refuses the connection ({reason})")
            return
        self._held = 0
        logger.info("%s: publishing under %s", self.name, self._topics(""))
        if self._discovery:
            for topic, payload in self._topics.discovery(self._discovery, self._counts).items():
                client.publish(topic, payload, retain=True)
        with self._retained_lock:
            self._retained.clear()
        self._publish_values()
        client.publish(self._topics("availability"), "online", retain=True)
        self._answered.set()

    def _on_failure(self, problem: str) -> None:
        self.complain(problem)
        self._answered.set()

    def _on_disconnect(self, *_: Any) -> None:
        self._answered.set()
        if not self._finishing.is_set():
            self.complain("lost the broker, retrying")
