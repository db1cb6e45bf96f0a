"""An annotated picture of each arrival and crossing, under a size cap."""

from pathlib import Path

from ...files import safe_name
from ...images import write_image
from ..results import FrameResult
from ..settings import Settings
from .annotate import annotate
from .output import Output
from .storage import SNAPSHOT_NAMES, NumberedFiles, require_space


class Snapshots(Output):
    """Writes `event-<number>-<type>-<class>.jpg`, once for a frame with several events."""

    def __init__(self, folder: Path, settings: Settings, live: bool) -> None:
        super().__init__(str(folder), capacity=3)
        self._folder, self._cap = folder, settings.storage_cap(live)
        self._files: NumberedFiles | None = None

    def on_frame(self, result: FrameResult) -> None:
        """Queue the frame if something arrived or crossed in it."""
        if note := event_note(result):
            self.submit((note, result))

    def write(self, item: tuple[str, FrameResult]) -> None:
        """Save one picture."""
        note, result = item
        self._folder.mkdir(parents=True, exist_ok=True)
        require_space(self._folder)
        self._files = self._files or NumberedFiles(self._folder, *SNAPSHOT_NAMES, self._cap)
        path = self._files.next_path(note)
        write_image(path, annotate(result))
        self._files.add(path)


def event_note(result: FrameResult) -> str | None:
    """Return the part of a file's name that tells of the frame's first arrival or crossing, if it has one."""
    events = (event for event in result.events if event.type in ("enter", "cross"))
    return next((f"-{event.type}-{safe_name(event.label or '')}" for event in events), None)
