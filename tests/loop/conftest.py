import subprocess
from pathlib import Path

import pytest
from loop.support import Server, free_port, program


@pytest.fixture(autouse=True)
def private_state(tmp_path, monkeypatch):
    monkeypatch.setenv("STATE_DIRECTORY", str(tmp_path / "state"))
    monkeypatch.delenv("NOTIFY_SOCKET", raising=False)


@pytest.fixture
def broker():
    port = free_port()
    # Without a configuration file, mosquitto listens on loopback only.
    with Server(port, [program("mosquitto"), "-p", str(port)]) as server:
        yield server


@pytest.fixture
def rtsp():
    command = [program("/usr/bin/python3"), str(Path(__file__).with_name("rtsp_server.py"))]
    if subprocess.run(command, capture_output=True, check=False).returncode:
        pytest.skip("needs GStreamer's RTSP server")
    port = free_port()
    with Server(port, [*command, str(port)]) as server:
        server.url = f"rtsp://admin:hunter2@127.0.0.1:{port}/camera"
        yield server
