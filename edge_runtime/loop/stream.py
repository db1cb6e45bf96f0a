"""One connection to a network stream."""

import threading
import time
from collections import deque
from typing import Any

import av

from ..frames import Frame
from .decoding import Decoder
from .live import THREAD_NAME, Camera

_OPTIONS = {
    "rtsp_flags": "prefer_tcp",
    "analyzeduration": "500000",  # microseconds: longer learns more of the stream, and keeps the first frame waiting
    "probesize": "1000000",  # bytes, likewise
    "fpsprobesize": "0",
}
_LONGEST_BACKLOG = 0.5  # seconds: more rides out a longer burst, and lets frames grow older
_MOST_BYTES = 1 << 20  # of waiting packets that are a backlog too, as uncompressed video soon makes
_HELD_UP = 8  # times that, while no key frame comes, before the camera is made to wait
_MOST_FAILED_READS = 20  # in a row
_LONGEST_KEY_FRAME_WAIT = 30.0  # seconds of data without a picture, after which a new connection may help


class StreamCamera(Camera):
    """An RTSP or HTTP stream.

    A thread of its own receives packets and notes when each came, so that a decoder that is slower than the camera
    shows in the latency, and catches up at the next key frame.
    """

    def __init__(self, url: str, timeout: float) -> None:
        try:
            # Given plain `options`, PyAV 10 crashes on a format that announces its streams late, such as FLV.
            self._container = av.open(
                url, container_options=_OPTIONS, timeout=(2 * timeout, timeout), metadata_errors="ignore"
            )
        except av.FFmpegError as error:  # its text holds the URL
            reason = "no answer" if isinstance(error, av.ExitError) else error.strerror
            raise ConnectionError(f"cannot be opened ({reason}; check its address, user name and password)") from None
        try:
            self._decoder = Decoder(self._container, may_lag=False)
        except OSError:
            self._container.close()
            raise
        self._packets: deque[tuple[float, Any]] = deque()
        self._changed = threading.Condition()
        self._ended = self._closing = False
        self._skipped = self._bytes = 0
        threading.Thread(target=self._receive, name=THREAD_NAME, daemon=True).start()

    def read(self) -> Frame:
        """Wait for the next frame that can be decoded."""
        asked, damaged = time.monotonic(), self._decoder.damaged
        self.skipped = 0
        while time.monotonic() - asked < _LONGEST_KEY_FRAME_WAIT:
            with self._changed:
                self._changed.wait_for(lambda: self._packets or self._ended)
                if not self._packets:
                    raise ConnectionError("gives no frames")
                arrived, packet = self._packets.popleft()
                self._bytes -= packet.size
                self.skipped, self._skipped = self.skipped + self._skipped, 0
                self._changed.notify_all()
            if decoded := self._decoder.decode(packet):
                self.skipped += self._decoder.damaged - damaged + len(decoded) - 1
                frame = self._decoder.to_frame(decoded[-1])
                self.lag = time.monotonic() - arrived
                return frame
        raise ConnectionError("gives nothing that can be decoded")

    def close(self) -> None:
        """Have the receiving thread hang up, as soon as its read returns."""
        with self._changed:
            self._closing = True
            self._changed.notify_all()

    def _receive(self) -> None:
        try:
            self._queue_packets()
        finally:
            with self._changed:
                self._ended = True
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._closing)
            self._container.close()

    def _queue_packets(self) -> None:
        failures = 0
        while failures < _MOST_FAILED_READS:
            try:
                for packet in self._container.demux(self._decoder.stream):
                    if self._closing:
                        break
                    if packet.size:  # an empty one would end the decoding
                        failures = 0
                        self._queue(packet)
                return
            except av.InvalidDataError:
                failures += 1
            except av.FFmpegError:
                return

    def _queue(self, packet: Any) -> None:
        now, packets = time.monotonic(), self._packets
        with self._changed:
            is_behind = packets and (now - packets[0][0] > _LONGEST_BACKLOG or self._bytes >= _MOST_BYTES)
            if is_behind and packet.is_keyframe:
                self._skipped, self._bytes = self._skipped + len(packets), 0
                packets.clear()
            self._changed.wait_for(lambda: self._bytes < _MOST_BYTES * _HELD_UP or self._closing)
            packets.append((now, packet))
            self._bytes += packet.size
            self._changed.notify_all()
