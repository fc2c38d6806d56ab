"""Real processes, and what can go wrong around them."""

import json
import resource
import socket
import subprocess
import sys
import threading

import httpx
import pytest
from serving_tools import Server, eventually, kill_under_load, listens

import broadsheet as bs
from broadsheet.serving import follower, writer

KEY = "a-key-of-some-length"


def run(*arguments):
    command = [sys.executable, "-m", "broadsheet", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def click(client, item):
    return client.post("/v1/events", json={"events": [{"user": "newcomer", "item": item}]})


def check_outage(client, begin, end):
    assert click(client, "n1").is_success
    begin()
    try:
        refused = click(client, "n2")
        assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
        assert "is unavailable" in refused.json()["detail"]
        feed = client.post("/v1/recommend", json={"user": "newcomer"}).json()
        assert len(feed["items"]) == 10
        assert client.get("/healthz").json()["status"] == "degraded"
    finally:
        end()
    eventually(lambda: client.get("/healthz").json()["status"] == "ok")
    assert click(client, "n3").is_success
    assert client.get("/v1/users/newcomer").json()["history"] == ["n1", "n3"]
    return feed["impression"]


def test_reads_go_on_while_the_database_is_down(start, postgres):
    store = postgres.new_database()
    served_meanwhile = check_outage(start(store=store), postgres.stop, postgres.start)
    assert served_meanwhile in bs.read(store).impressions.id


def test_reads_go_on_while_the_database_hangs(start, monkeypatch):
    client, thaw = start(workers=2), threading.Event()
    store = client.service.store
    with monkeypatch.context() as patch:
        for module in (follower, writer):
            patch.setattr(module, "_LONGEST_WAIT", 0.05)
        for name in ("urgent", "head", "writing"):
            call = getattr(store, name)
            patch.setattr(store, name, lambda call=call: thaw.wait() and call())
        try:
            assert len(client.feed()) == len(client.feed()) == 10
            assert "did not answer" in click(client, "n1").json()["detail"]
        finally:
            thaw.set()
    assert click(client, "n2").is_success
    assert client.history("newcomer")[-1] == "n2"


@pytest.mark.skipif(sys.platform != "linux", reason="limits another process's files")
def test_a_full_disk_then_sigterm(models, tmp_path):
    store = tmp_path / "store.db"
    with Server(models / "popular", store, "--clock", "log", "--max-age", "none") as server:

        def room(size):
            resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (size, -1))

        served_meanwhile = check_outage(server.client, lambda: room(1), lambda: room(-1))

        body = b'{"user": "last"}'
        head = "POST /v1/recommend HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json"
        with socket.create_connection(("127.0.0.1", server.port)) as slow:
            slow.sendall(f"{head}\r\nExpect: 100-continue\r\nContent-Length: 16\r\n\r\n".encode())
            assert b"100 Continue" in slow.recv(100)
            server.process.terminate()
            eventually(lambda: not listens(server.port))
            slow.sendall(body)
            with slow.makefile("rb") as answer:
                last = json.loads(answer.read().partition(b"\r\n\r\n")[2])["impression"]
        server.wait()
        assert server.process.returncode == 0
    assert {served_meanwhile, last} <= set(bs.read(store).impressions.id)


def test_no_acknowledged_event_is_lost_or_doubled_by_a_kill(models, location):
    counts, faults = kill_under_load(models / "popular", location, kills=1)
    assert counts["acknowledged events"] >= 40
    assert faults.total() == 0, faults


def test_workers_the_environment_logs_and_commands(models, tmp_path):
    store, settings = tmp_path / "store.db", {"BROADSHEET_API_KEY": KEY, "BROADSHEET_WORKERS": "2"}
    with Server(models / "similar-text", store, "--access-log", env=settings) as server:
        limits = httpx.Limits(max_keepalive_connections=0)
        with httpx.Client(
            base_url=server.url, limits=limits, timeout=300, trust_env=False
        ) as client:
            assert click(client, "n1").status_code == 401
            client.headers["authorization"] = f"Bearer {KEY}"
            for number in range(1, 21):
                click(client, f"n{number}")
                assert len(client.get("/v1/users/newcomer").json()["history"]) == number
            assert "broadsheet_events_total 20.0" in client.get("/metrics").text

        swap = ["swap", models / "random", "--url", server.url, "--api-key", KEY]
        refused = run(*swap)
        assert (refused.returncode, "clearly below" in refused.stderr) == (2, True)
        assert "serves random" in run(*swap, "--force").stdout
        assert (
            json.loads(run("backup", store, tmp_path / "copy.db", "--json").stdout)["events"] == 20
        )
        busy = run("serve", models / "popular", "--port", server.port)
        assert (busy.returncode, "another --port" in busy.stderr) == (2, True)
        server.process.terminate()
        server.wait()
    assert {"/v1/events", "/v1/users/{user}"} <= {
        json.loads(line).get("route") for line in server.log
    }
    assert not any(KEY in line or "newcomer" in line for line in server.log)
