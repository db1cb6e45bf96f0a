import json
import re
from contextlib import contextmanager

import cv2
import numpy as np
import pytest
from loop.support import ScriptedCamera, ask, free_port, put_shapes, running, still_disc, wait_until

from edge_runtime.loop.live import LiveSource

ZONE = {"kind": "zone", "name": "all", "points": [[0, 0], [1, 1]]}


@contextmanager
def preview(host="127.0.0.1", **settings):
    port = free_port()
    with running(LiveSource(ScriptedCamera(still_disc), "camera"), preview=f"{host}:{port}", **settings) as (
        results,
        _,
    ):
        wait_until(lambda: len(results) > 5)
        yield port


def test_a_picture_is_encoded_only_on_request(monkeypatch):
    calls, encode = [], cv2.imencode
    monkeypatch.setattr(cv2, "imencode", lambda *arguments: calls.append(1) or encode(*arguments))
    with preview() as port:
        status = ask(port, "/status.json")[1]
        assert (status["counts"]["present"], calls) == ({"red": 1, "blue": 0}, [])
        jpeg, again = (ask(port, f"/frame.jpg?{status['frame']}")[1] for _ in range(2))
    assert cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)[100, 100, 2] > 200
    assert (again, calls) == (jpeg, [1])


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://example.test"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "example.test", "Origin": "http://example.test"},
    ],
)
def test_another_site_may_not_edit(headers):
    with preview() as port:
        assert put_shapes(port, [ZONE], headers)[0] == 403
        assert ask(port, "/status.json")[1]["shapes"] == []


def test_loopback_answers_only_to_its_own_names():
    with preview() as port:
        for path in ("/", "/status.json", "/frame.jpg"):
            assert [ask(port, path, headers={"Host": host})[0] for host in ("localhost", "example.test")] == [200, 403]


def test_beyond_loopback_an_edit_needs_the_printed_token(caplog):
    with preview("0.0.0.0") as port:
        token = {"Authorization": "Bearer " + re.search(r"#token=(\S+)", caplog.text)[1]}
        assert [put_shapes(port, [ZONE], headers)[0] for headers in ({}, {"Authorization": "Bearer é"})] == [403, 403]
        assert put_shapes(port, [ZONE], token | {"Origin": "http://example.test"})[0] == 403
        assert put_shapes(port, [ZONE], token)[0] == 200
        for host, code in (("pi:80", 200), ("pi.local", 200), ("[fe80::1]:80", 200), ("example.test", 403)):
            assert ask(port, "/frame.jpg", headers={"Host": host})[0] == code
        assert ask(port, "/frame.jpg", headers=token | {"Host": "example.test"})[0] == 200
        assert token["Authorization"][7:] not in str(ask(port, "/status.json"))


def test_bad_edits_are_refused_and_change_nothing():
    mistakes = [
        ([ZONE, ZONE], "named 'all' already"),
        ([ZONE | {"name": ""}], "1 to 100 characters"),
        ([ZONE | {"name": ["a"]}], "expected"),
        ([ZONE | {"kind": "circle"}], "a zone, a line or a mask"),
        ([ZONE | {"points": [[0, 0], [float("nan"), 1]]}], "fractions"),
        ([ZONE | {"points": [[0, 0], [0, 1]]}], "encloses nothing"),
        ([ZONE | {"points": []}], "encloses nothing"),
        ([ZONE | {"points": [0, 1]}], "expected"),
        ([ZONE | {"points": [[0, 0]] * 201}], "at most"),
        (None, "expected"),
    ]
    with preview() as port:
        for shapes, message in mistakes:
            code, answer = put_shapes(port, shapes)
            assert code == 400 and message in answer["error"]
        assert ask(port, "/shapes.json", "PUT", "[" * 100_000)[0] == 400
        assert ask(port, "/shapes.json", "PUT", None, {"Content-Length": "99999999"})[0] == 413
        assert ask(port, "/shapes.json", "PUT", json.dumps({"version": 0, "shapes": [ZONE]}))[0] == 409
        assert ask(port, "/status.json")[1]["shapes"] == []


def test_an_edit_that_cannot_be_saved_takes_effect_and_says_so(tmp_path):
    (tmp_path / "file").touch()
    with preview(state=tmp_path / "file" / "a.json") as port:
        assert "file" in put_shapes(port, [ZONE])[1]["unsaved"]
        wait_until(lambda: ask(port, "/status.json")[1]["counts"]["zones"] == {"all": 1})
