"""Running as a service: stop signals, and the messages of sd_notify(3) for systemd."""

import os
import signal
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress


@contextmanager
def on_stop_signal(stop: Callable[[], None]) -> Iterator[None]:
    """Call `stop` on Ctrl-C, SIGTERM and a closed terminal instead of dying. For the main thread only."""
    numbers = [signal.SIGINT, signal.SIGTERM]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as nohup has it
        numbers.append(signal.SIGHUP)
    previous = {number: signal.signal(number, lambda *_: stop()) for number in numbers}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


class Notifier:
    """Does nothing unless systemd has set NOTIFY_SOCKET."""

    def __init__(self) -> None:
        address = os.environ.get("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._period = int(os.environ.get("WATCHDOG_USEC", "0")) / 1e6 / 3
        self._due = 0.0

    def send(self, message: str) -> None:
        """Send lines such as "READY=1"."""
        if self._address:
            with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
                channel.setblocking(False)
                channel.sendto(message.encode(errors="replace"), self._address)

    def beat(self, now: float) -> None:
        """Tell the watchdog that the loop is turning, three times in each of its periods."""
        if self._period and now >= self._due:
            self._due = now + self._period
            self.send("WATCHDOG=1")
