"""What `detect` returns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray


@dataclass(eq=False, slots=True)
class Detections:
    """Parallel arrays, one row per object, with the field names of `supervision.Detections`."""

    xyxy: NDArray[np.float32]  # (n, 4), 0-based, half-open, clipped to the frame
    confidence: NDArray[np.float32]  # (n,), calibrated probability
    class_id: NDArray[np.int64]  # (n,), into Detector.classes
    tracker_id: NDArray[np.int64] | None = None  # (n,), set by the camera loop
    data: dict[str, NDArray[Any]] = field(default_factory=dict)  # further (n, ...) arrays, such as "parts"
    classes: tuple[str, ...] = ()  # the detector's

    @classmethod
    def empty(cls) -> Detections:
        """Return no detections."""
        return cls(np.empty((0, 4), np.float32), np.empty(0, np.float32), np.empty(0, np.int64))

    @classmethod
    def merge(cls, several: Sequence[Detections]) -> Detections:
        """Join detections end to end, keeping the optional fields that all of them have."""
        filled = [found for found in several if len(found)]
        if not filled:
            return cls.empty()
        tracks = [found.tracker_id for found in filled if found.tracker_id is not None]
        names = [name for name in filled[0].data if all(name in found.data for found in filled)]
        return cls(
            np.concatenate([found.xyxy for found in filled]),
            np.concatenate([found.confidence for found in filled]),
            np.concatenate([found.class_id for found in filled]),
            np.concatenate(tracks) if len(tracks) == len(filled) else None,
            {name: np.concatenate([found.data[name] for found in filled]) for name in names},
            filled[0].classes,
        )

    def __len__(self) -> int:
        return len(self.confidence)

    def __getitem__(self, rows: Any) -> Detections:
        """Select by mask, slice, index or list of indices."""
        if isinstance(rows, int | np.integer):
            rows = [rows]
        return Detections(
            self.xyxy[rows],
            self.confidence[rows],
            self.class_id[rows],
            None if self.tracker_id is None else self.tracker_id[rows],
            {name: values[rows] for name, values in self.data.items()},
            self.classes,
        )

    def __eq__(self, other: object) -> bool:
        """Compare boxes, confidences and classes exactly."""
        if not isinstance(other, Detections):
            return NotImplemented
        return all(np.array_equal(getattr(self, name), getattr(other, name)) for name in self.__slots__[:3])

    def to_supervision(self, classes: Sequence[str] | None = None) -> Any:
        """Return a `supervision.Detections`, whose `data["class_name"]` is from `classes` or from the detector's."""
        import supervision

        data: dict[str, Any] = {name: values.copy() for name, values in self.data.items()}
        if names := self.classes if classes is None else classes:
            data["class_name"] = np.array(names)[self.class_id]
        return supervision.Detections(
            self.xyxy.copy(),
            confidence=self.confidence.copy(),
            class_id=self.class_id.copy(),
            tracker_id=None if self.tracker_id is None else self.tracker_id.copy(),
            data=data,
        )

    def to_records(self, classes: Sequence[str]) -> list[dict[str, Any]]:
        """Return one JSON-ready dictionary per detection."""
        boxes = self.xyxy.astype(np.float64).round(2).tolist()
        records: list[dict[str, Any]] = [
            {"label": classes[class_id], "confidence": round(confidence, 4), "xyxy": box}
            for class_id, confidence, box in zip(self.class_id.tolist(), self.confidence.tolist(), boxes, strict=True)
        ]
        if self.tracker_id is not None:
            for record, track in zip(records, self.tracker_id.tolist(), strict=True):
                record["tracker_id"] = track
        if "parts" in self.data:
            for record, parts in zip(records, self.data["parts"], strict=True):
                record["parts"] = parts[np.isfinite(parts[:, 0])].astype(np.float64).round(2).tolist()
        return records
