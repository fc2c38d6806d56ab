"""Against a mock of the hub on this machine. The archives hold simulated data."""

import hashlib
import io
import json
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from huggingface_hub import constants, file_download
from typer.testing import CliRunner

import broadsheet as bs
from broadsheet.cli.app import app

PREFIX = "/datasets/yjw1029/MIND/resolve/main/"
TRAIN, DEV = "MINDsmall_train.zip", "MINDsmall_dev.zip"


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        hub = self.server
        hub.asked.append(self.path)
        content = hub.files.get(self.path.removeprefix(PREFIX))
        refusal = (401, "GatedRepo") if hub.gated else (404, "EntryNotFound")
        found = content is not None and not hub.gated
        self.send_response(200 if found else refusal[0])
        if found:
            self.send_header("ETag", f'"{hashlib.sha256(content).hexdigest()}"')
        else:
            self.send_header("X-Error-Code", refusal[1])
        self.send_header("X-Repo-Commit", "a" * 40)
        self.send_header("Content-Length", str(len(content) if found else 0))
        self.end_headers()
        return content if found else b""

    def do_GET(self):
        content = self.do_HEAD()
        if self.path.endswith(DEV) and self.server.drops:
            content = b"" if "Range" in self.headers else content[:100]
        self.wfile.write(content)

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    folder = bs.simulate(5, 20, 30).write(tmp_path_factory.mktemp("mind"), "mind")
    with io.BytesIO() as file:
        with zipfile.ZipFile(file, "w") as packed:
            for name in ("behaviors.tsv", "news.tsv"):
                packed.write(folder / name, name)
        return file.getvalue()


@pytest.fixture(autouse=True)
def hub(archive, monkeypatch, tmp_path):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.files, server.asked = {TRAIN: archive, DEV: archive}, []
    server.gated = server.drops = False
    endpoint = f"http://127.0.0.1:{server.server_port}"
    # The client reads its environment on import, so its constants are set instead.
    for name, value in {
        "ENDPOINT": endpoint,
        "HUGGINGFACE_CO_URL_TEMPLATE": endpoint + "/{repo_id}/resolve/{revision}/{filename}",
        "HF_HUB_CACHE": str(tmp_path / "cache"),
        "HF_HUB_OFFLINE": False,
        "HF_HUB_DISABLE_TELEMETRY": True,
        "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
    }.items():
        monkeypatch.setattr(constants, name, value)
    monkeypatch.setattr(file_download, "time", SimpleNamespace(sleep=lambda seconds: None))
    assert file_download.hf_hub_url("a/b", "c", repo_type="dataset").startswith(endpoint)
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    yield server
    server.shutdown()
    server.server_close()


def download(folder, *flags, name="mind-small"):
    words = ["download", name, "--out", str(folder), *flags]
    return CliRunner().invoke(app, words, catch_exceptions=False).stdout


def test_the_terms_come_first(hub, tmp_path, monkeypatch):
    notes = []
    monkeypatch.setattr("broadsheet.cli.download.note", notes.append)
    with pytest.raises(bs.BroadsheetError, match="--accept-terms"):
        download(tmp_path / "data")
    assert "Microsoft Research License Terms" in notes[0]
    assert "A copy that you already have" in notes[0]
    with pytest.raises(bs.BroadsheetError, match="mind-small or mind-large"):
        download(tmp_path / "data", "--accept-terms", name="mnid")
    assert not hub.asked


def test_the_zips_can_be_read_and_are_fetched_once(hub, tmp_path):
    files = json.loads(download(tmp_path / "data", "--accept-terms", "--json"))["files"]
    assert sorted(map(str, (tmp_path / "data").iterdir())) == sorted(files)
    assert [len(bs.read(file).impressions) for file in files] == [30, 30]
    hub.asked.clear()
    download(tmp_path / "data", "--accept-terms")
    assert not hub.asked


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda hub: setattr(hub, "drops", True), "not downloaded.*A copy that you already have"),
        (lambda hub: hub.files.pop(DEV), "not downloaded.*404"),
        (lambda hub: hub.files.update({DEV: b"<html>Sign in</html>"}), "not a whole zip"),
        (lambda hub: hub.files.update({DEV: hub.files[DEV].replace(b"-0 ", b"-1 ")}), "checksum"),
    ],
)
def test_a_failure_leaves_no_partial_file(hub, tmp_path, fault, message):
    fault(hub)
    with pytest.raises(bs.BroadsheetError, match=message):
        download(tmp_path / "data", "--accept-terms")
    assert [path.name for path in (tmp_path / "data").iterdir()] == [TRAIN]


def test_a_gated_set_says_how_to_sign_in(hub, tmp_path):
    hub.gated = True
    with pytest.raises(bs.BroadsheetError, match="hf auth login"):
        download(tmp_path / "data", "--accept-terms")


def test_another_file_of_the_same_name_is_left_alone(tmp_path):
    (tmp_path / TRAIN).write_text("mine")
    with pytest.raises(bs.BroadsheetError, match="Remove it"):
        download(tmp_path, "--accept-terms")
    assert (tmp_path / TRAIN).read_text() == "mine"
