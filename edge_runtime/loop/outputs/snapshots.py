"""An annotated picture of each arrival and crossing, under a size cap."""

from pathlib import Path

from ...files import safe_name
from ...images import write_image
from ..results import Event, FrameResult
from ..settings import Settings
from .annotate import annotate
from .output import Output
from .storage import NumberedFiles, require_space


class Snapshots(Output):
    """Writes `event-<number>-<type>-<class>.jpg`, once for a frame with several events."""

    def __init__(self, folder: Path, settings: Settings) -> None:
        super().__init__(str(folder), capacity=3)
        self._folder, self._settings = folder, settings
        self._files: NumberedFiles | None = None

    def on_frame(self, result: FrameResult) -> None:
        """Queue the frame if something arrived or crossed in it."""
        for event in result.events:
            if event.type in ("enter", "cross"):
                self.submit((event, result))
                break

    def write(self, item: tuple[Event, FrameResult]) -> None:
        """Save one picture."""
        event, result = item
        self._folder.mkdir(parents=True, exist_ok=True)
        require_space(self._folder)
        cap = self._settings.max_megabytes * 1e6
        self._files = self._files or NumberedFiles(self._folder, "event-", ".jpg", cap)
        path = self._files.next_path(f"-{event.type}-{safe_name(event.label or '')}")
        write_image(path, annotate(result, self._settings))
        self._files.add(path)
