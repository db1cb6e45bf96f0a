"""Video files and folders of pictures. Every frame is read, on the caller's thread."""

import logging
import re
import time
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import av

from ..errors import EdgeError
from ..images import list_images, read_frames
from .decoding import Decoder
from .picture import PictureOptions
from .source import CapturedFrame, FrameSource, RateLimit

logger = logging.getLogger(__name__)

_FOLDER_FPS = 10.0
_MOST_FAILED_READS = 500  # in a row: more gets past longer damage, and is slower to give up on a failing disk


class _Recorded(FrameSource):
    _frames: Generator[CapturedFrame, None, None]

    def read(self, wait: float) -> CapturedFrame | None:
        """Decode the next frame."""
        frame = next(self._frames, None)
        if frame is None:
            self.finished = True
        return frame

    def close(self) -> None:
        """Release the file."""
        super().close()
        self._frames.close()


class VideoFile(_Recorded):
    """The frames of a video, with the times that it gives them."""

    def __init__(self, path: Path, picture: PictureOptions) -> None:
        self.name = str(path)
        try:
            self._container = av.open(f"file:{path.absolute()}", metadata_errors="ignore")
            self._decoder = Decoder(self._container, may_lag=True)
        except PermissionError:
            raise EdgeError(f"{path}: Permission denied") from None
        except (av.FFmpegError, OSError):
            raise EdgeError(f"{path} is not a video that can be read") from None
        stream = self._decoder.stream
        # A bare .h264 has no timestamps, and FFmpeg makes up 25 a second whatever its header says.
        self._is_bare = self._container.format.name in ("h264", "hevc")
        rates = stream.codec_context.framerate if self._is_bare else None, stream.average_rate, stream.guessed_rate
        self._period = 1 / next((float(rate) for rate in rates if rate and rate <= 1000), FrameSource.fps)
        self.fps = min(1 / self._period, picture.fps or float("inf"))
        self._packets = 0
        self._frames = self._timed_frames(picture)

    def close(self) -> None:
        """Release the file."""
        super().close()
        self._decoder.close()
        self._container.close()

    def _timed_frames(self, picture: PictureOptions) -> Generator[CapturedFrame, None, None]:
        decoder, limit = self._decoder, RateLimit(picture.fps)
        tick = 0.0 if self._is_bare else float(decoder.stream.time_base or 0)
        is_avi = self._container.format.name == "avi"
        count, index, seconds, origin = 0, -1, -self._period, None
        for count, decoded in enumerate(self._decoded(), 1):
            previous, index = index, count - 1 + decoder.damaged
            expected = seconds + self._period * (index - previous)
            # AVI stores no presentation times, so reordered frames are timed by the packet that completed them.
            if tick and (ticks := decoded.dts if is_avi else decoded.pts) is not None:
                stamp = ticks * tick
                if origin is None or stamp - origin <= seconds:  # the first, or a step back where files were joined
                    origin = stamp - expected
                expected = stamp - origin
            seconds = expected
            if limit.admits(seconds):
                yield CapturedFrame(picture.prepare(decoder.to_frame(decoded)), index, seconds, time.monotonic())
        if not count:
            raise EdgeError(f"{self.name} holds no frame that can be decoded")
        if decoder.damaged:
            logger.warning("%s: skipped damage in %d places", self.name, decoder.damaged)
        if self._ends_early(seconds + self._period):
            logger.warning("%s ends early, after %d frames", self.name, count)

    def _decoded(self) -> Iterator[Any]:
        failures, held = 0, []
        while failures < _MOST_FAILED_READS:
            try:
                for packet in self._container.demux(self._decoder.stream):
                    if packet.size:  # an empty one would end the decoding
                        failures, self._packets = 0, self._packets + 1
                        held.append(packet)
                        # A last packet that is cut short is left out: its error would lose the frames in other threads.
                        while held[packet.is_corrupt :]:
                            yield from self._decoder.decode(held.pop(0))
                break
            except av.FFmpegError:
                self._decoder.damaged += not failures
                failures += 1
        yield from self._decoder.decode(None)

    def _ends_early(self, seconds: float) -> bool:
        """Compare with the frames that the file declares, and with its length."""
        stream, container = self._decoder.stream, self._container
        if stream.frames:
            return self._packets < stream.frames and seconds < (stream.frames - 1) * self._period
        length = (container.duration or 0) / av.time_base
        return not self._is_bare and seconds + 1 < 0.95 * length  # sound may run on a little


class PictureFiles(_Recorded):
    """A folder's pictures in natural order (2 before 10), or one picture: every page or frame of each."""

    def __init__(self, path: Path, picture: PictureOptions) -> None:
        self.name = str(path)
        self.fps = picture.fps or _FOLDER_FPS
        paths = sorted(list_images(path), key=_natural_order) if path.is_dir() else [path]
        self._frames = self._read_all(paths, picture)

    def _read_all(self, paths: list[Path], picture: PictureOptions) -> Generator[CapturedFrame, None, None]:
        index = skipped = 0
        for path in paths:
            try:
                for image in read_frames(path):
                    yield CapturedFrame(
                        picture.prepare(image), index, index / self.fps, time.monotonic(), file=path.name
                    )
                    index += 1
            except (EdgeError, OSError) as error:
                logger.warning("skipped: %s", error)
                index, skipped = index + 1, skipped + 1
        if index == skipped:
            raise EdgeError(f"{self.name} holds no readable picture")


def _natural_order(path: Path) -> str:
    return re.sub(r"[0-9]+", lambda number: number[0].zfill(24), str(path))
