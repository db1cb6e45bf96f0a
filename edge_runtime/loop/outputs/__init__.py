"""The outputs of a loop. Each works on its own thread, and none can stop detection."""

import logging
import time
from collections.abc import Callable

from ..object_counter import ObjectCounter
from ..results import Counts, Event, FrameResult
from ..settings import Settings
from ..source import FrameSource
from ..state import StateFile
from .json_lines import EventLines, FrameLines
from .output import Output
from .state import SavedTotals

logger = logging.getLogger(__name__)

_STOP_SECONDS = 1.3


class Outputs:
    """All outputs of one run.

    Args:
        is_stopping: Whether the loop has been asked to stop, so that nothing may wait for long.
    """

    def __init__(self, is_stopping: Callable[[], bool]) -> None:
        self._is_stopping = is_stopping
        self._outputs: list[Output] = []

    def open(
        self,
        settings: Settings,
        source: FrameSource,
        counter: ObjectCounter,
        state: StateFile,
        classes: tuple[str, ...],
    ) -> None:
        """Start the outputs that `settings` names."""
        outputs = self._outputs
        if settings.record or settings.clips:
            from .video import Video  # OpenCV, which draws, is slow to import

            outputs.append(Video(settings, source))
        if settings.mqtt:
            from .mqtt import Mqtt  # paho is an extra

            outputs.append(Mqtt(settings.mqtt, settings, counter.counts, state))
        if settings.preview is not None:
            from .preview import Preview  # http.server is slow to import

            try:
                outputs.append(Preview(settings, source, counter, state))
            except OSError as error:
                logger.warning("no preview on %s: %s", settings.preview, error)
        if settings.jsonl:
            outputs.append(FrameLines(settings.jsonl, settings, source.live))
        if settings.events:
            outputs.append(EventLines(settings.events, settings, source.live))
        if settings.snapshots:
            from .snapshots import Snapshots

            outputs.append(Snapshots(settings.snapshots, settings, source.live))
        if settings.collect:
            from .collection import Collection

            outputs.append(Collection(settings.collect, settings, classes, source.live))
        if state.keeps_totals:
            outputs.append(SavedTotals(state))
        for output in outputs:
            output.start(None if source.live else self._is_stopping)

    def on_frame(self, result: FrameResult) -> None:
        """Pass on a processed frame."""
        for output in self._outputs:
            output.on_frame(result)

    def on_event(self, event: Event, counts: Counts) -> None:
        """Pass on an event."""
        for output in self._outputs:
            output.on_event(event, counts)

    def on_counts(self, counts: Counts) -> None:
        """Pass on changed counts."""
        for output in self._outputs:
            output.on_counts(counts)

    def is_watched(self) -> bool:
        """Return whether someone is looking at the preview."""
        return any(output.is_watched() for output in self._outputs)

    def close(self) -> None:
        """Wait until everything is written, but only for a moment once asked to stop."""
        for output in self._outputs:
            output.finish()
        for output in self._outputs:
            while not (self._is_stopping() or output.join(0.1)):
                pass
        deadline = time.monotonic() + _STOP_SECONDS
        for output in self._outputs:
            if not output.join(max(deadline - time.monotonic(), 0)):
                logger.warning("%s did not finish in time", output.name)

    def unwritten(self) -> dict[str, int]:
        """Return how many items each output has lost, if any."""
        return {output.name: output.lost for output in self._outputs if output.lost}
