"""A short video around each arrival and crossing, under a size cap."""

from collections import deque
from pathlib import Path

from ..encoding import EncodedFrame, Encoder, VideoWriter
from .storage import CLIP_NAMES, NumberedFiles, require_space

BEFORE = AFTER = 3.0  # seconds, at least
LONGEST = 20.0  # seconds from a clip's first event, after which a further one starts its own


class Clips:
    """Writes `clip-<number>-<type>-<class>.mp4`. An event during a clip makes that clip longer.

    The last few seconds are held encoded, since their pixels would not fit a small board.
    """

    def __init__(self, folder: Path, cap: float) -> None:
        self._folder, self._cap = folder, cap
        self._files: NumberedFiles | None = None
        self._recent: deque[list[EncodedFrame]] = deque()  # in runs that each begin with a key frame
        self._open: tuple[VideoWriter, Path] | None = None
        self._began = self._ends = 0.0

    def add(self, encoder: Encoder, frame: EncodedFrame, note: str | None) -> None:
        """Take the next frame, and the `note` for a file's name if it has an event."""
        self._remember(frame)
        if self._open and (frame.seconds > self._began + LONGEST if note else frame.seconds > self._ends):
            self.close()
        if note:
            self._ends = frame.seconds + AFTER
        try:
            if self._open:
                require_space(self._folder)
                self._open[0].add_encoded(frame)
            elif note:
                self._begin(encoder, note, frame.seconds)
        except OSError:
            self.close()
            raise

    def close(self) -> None:
        """Finish the open clip."""
        clip, self._open = self._open, None
        if clip and self._files:
            writer, path = clip
            try:
                writer.close()
            finally:
                if writer.is_at(path):
                    self._files.add(path)

    def _remember(self, frame: EncodedFrame) -> None:
        recent = self._recent
        if frame.packet.is_keyframe:
            recent.append([])
        recent[-1].append(frame)
        while len(recent) > 1 and recent[1][0].seconds <= frame.seconds - BEFORE:
            recent.popleft()

    def _begin(self, encoder: Encoder, note: str, seconds: float) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        require_space(self._folder)
        self._files = self._files or NumberedFiles(self._folder, *CLIP_NAMES, self._cap)
        path = self._files.next_path(note)
        writer = VideoWriter(path, encoder)
        self._open, self._began = (writer, path), seconds
        for run in self._recent:
            for frame in run:
                writer.add_encoded(frame)
        self._files.claim(path)
