"""The MQTT topics of one camera, and their Home Assistant discovery messages."""

import json
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass

from ..results import Counts, Totals

# With more classes, one gets its totals' sensors when it is first counted: 80 classes would bury the rest.
_FEW_CLASSES = 8


def slug(text: str) -> str:
    """Return one topic level that Home Assistant accepts, and that differs for different texts."""
    if re.fullmatch(r"[A-Za-z0-9_-]{1,64}", text):
        return text
    plain = re.sub(r"[^A-Za-z0-9_-]+", "_", text)[:48]
    return f"{plain}-{zlib.crc32(text.encode(errors='replace')):08x}"


@dataclass(frozen=True)
class Topics:
    """Names under `<prefix>/<name>/`."""

    prefix: str
    name: str

    def __call__(self, leaf: str) -> str:
        """Return the whole topic."""
        return f"{self.prefix}/{slug(self.name)}/{leaf}"

    def values(self, counts: Counts) -> dict[str, str]:
        """Return the retained payload of every count, by topic."""
        return {self(leaf): str(value) for leaf, _, _, value in _sensors(counts)}

    def discovery(self, root: str, counts: Counts) -> dict[str, str]:
        """Return the discovery payloads, by topic. They use no templates, so names stay text."""
        node = slug(f"{self.prefix}_{self.name}")
        device = {"identifiers": [node], "name": self.name, "model": "edge-runtime"}
        running, seeing = {"topic": self("availability")}, {"topic": self("camera")}

        def entity(component: str, leaf: str, title: str, **more: object) -> tuple[str, str]:
            key = leaf.replace("/", "_")
            config = {"name": title, "unique_id": f"{node}_{key}", "state_topic": self(leaf)}
            payload = json.dumps({**config, "device": device, **more})
            return f"{root}/{component}/{node}/{key}/config", payload

        camera = entity(
            "binary_sensor",
            "camera",
            "Camera",
            device_class="connectivity",
            payload_on="online",
            payload_off="offline",
            availability=[running],
        )
        sensors = [
            entity(
                "sensor",
                leaf,
                title,
                state_class="total_increasing" if is_total else "measurement",
                availability=[running] if is_total else [running, seeing],
                availability_mode="all",
            )
            for leaf, title, is_total, _ in _sensors(counts)
        ]
        return dict([camera, *sensors])


def _sensors(counts: Counts) -> Iterator[tuple[str, str, bool, int]]:
    """Yield (topic below the camera's, title, whether it is a running total, value)."""
    for label, present in counts["present"].items():
        yield f"class/{slug(label)}/count", label, False, present
    for zone, inside in counts["occupancy"].items():
        yield f"zone/{slug(zone)}/count", zone, False, inside
    for leaf, title, total in _totals(counts):
        yield leaf, title, True, total
    for label, totals in counts["by_class"].items():
        for leaf, title, total in _totals(totals):
            if total or len(counts["by_class"]) <= _FEW_CLASSES:
                yield f"class/{slug(label)}/{leaf}", f"{title} ({label})", True, total


def _totals(totals: Totals) -> Iterator[tuple[str, str, int]]:
    for zone, total in totals["zones"].items():
        yield f"zone/{slug(zone)}/total", f"{zone} total", total
    for line, ways in totals["lines"].items():
        for direction, total in ways.items():
            yield f"line/{slug(line)}/{direction}", f"{line} {direction}", total
