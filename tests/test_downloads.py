"""Downloads, from a server of the tests' own on loopback."""

import json
import shutil
import socket
import threading
import time
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest

import zoo_core
from helpers import quick_run, refused, toy_arrays, write_xlsa, zoo
from zoo_core.data.catalogue import download
from zoo_core.registry.catalogue import DataFile, catalogue
from zoo_core.system.files import sha256


@pytest.fixture
def archive():
    """An xlsa17.zip with made-up sets that have APY's and CUB's class counts."""
    write_xlsa("source/xlsa17/data/APY", toy_arrays(classes=32, unseen=12, per_class=5))
    write_xlsa("source/xlsa17/data/CUB", toy_arrays(classes=200, unseen=50, per_class=5))
    return Path(shutil.make_archive("xlsa17", "zip", "source"))


@pytest.fixture
def mirror(archive, monkeypatch):
    """Each answer is cut after `most` bytes, or at the file's `share`. With `stall`, it goes silent there."""
    state = {
        "files": {"/xlsa17.zip": archive.read_bytes()},
        "share": 1,
        "most": 10**9,
        "ranges": True,
        "stall": 0,
    }
    state |= {"asked": [], "sent": 0}
    monkeypatch.setattr(download, "PAUSES", (0, 0, 0, 0))

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state["asked"].append(self.path)
            content = state["files"].get(self.path, b"")
            start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if state["ranges"] else 0
            self.send_response(206 if start else 200 if content else 404)
            self.send_header("Content-Length", str(len(content) - start))
            self.send_header("ETag", f'"{hash(content)}"')
            if start:
                self.send_header("Content-Range", f"bytes {start}-{len(content) - 1}/{len(content)}")
            self.end_headers()
            state["sent"] += self.wfile.write(
                content[start : int(len(content) * state["share"])][: state["most"]]
            )
            time.sleep(state["stall"])

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("ZOO_DATA_MIRROR", f"http://127.0.0.1:{server.server_port}/")
        yield state
        server.shutdown()


def cached_files():
    return sorted(path.name for path in Path("cache").rglob("*") if path.is_file() and path.name != "lock")


def test_a_first_run_downloads_once_and_says_that_the_version_is_unrecognised(mirror):
    result = quick_run("apy")
    assert result.data.version == "unrecognised"
    assert "unrecognised" in result.notes[0]
    zoo("data", "fetch", "CUB")
    assert zoo_core.evaluate(result.run).harmonic == result.harmonic
    assert mirror["asked"] == ["/xlsa17.zip"]


def test_known_hashes_are_recognised(archive, monkeypatch):
    for name in ("res101.mat", "att_splits.mat"):
        known = DataFile("xlsa17.zip", sha256(Path("source/xlsa17/data/APY") / name))
        monkeypatch.setitem(catalogue().datasets["APY"].files, name, known)
    assert zoo_core.add_data("APY", archive)[0]["version"] == "recognised"


def test_sentence_vectors_are_fetched_when_asked_for(mirror):
    mirror["files"]["/sent_splits.mat"] = Path("source/xlsa17/data/CUB/att_splits.mat").read_bytes()
    assert quick_run("CUB", preset="paper", epochs=1, select="last").data.semantics == "sent"
    assert mirror["asked"] == ["/xlsa17.zip", "/sent_splits.mat"]


@pytest.mark.parametrize("stall", [0, 0.4])
def test_a_download_that_is_cut_again_and_again_sends_each_byte_once(mirror, archive, monkeypatch, stall):
    monkeypatch.setattr(download, "PATIENCE", 0.3 if stall else 30)
    mirror |= {"most": archive.stat().st_size // 7, "stall": stall}
    assert "is sound" in zoo("data", "fetch", "APY")
    assert mirror["sent"] == archive.stat().st_size
    assert Path("cache/downloads/xlsa17.zip").read_bytes() == archive.read_bytes()


@pytest.mark.parametrize("change", ["none", "no ranges", "another file"])
def test_the_next_command_goes_on_with_a_download_if_it_can(mirror, archive, change):
    mirror["share"] = 0.5
    assert "goes on from there" in refused("data", "fetch", "APY")
    assert cached_files() == ["xlsa17.zip.part", "xlsa17.zip.part.json"]
    if change == "another file":
        write_xlsa("source/xlsa17/data/APY", toy_arrays(classes=32, unseen=12, per_class=5, seed=1))
        mirror["files"]["/xlsa17.zip"] = Path(shutil.make_archive("xlsa17", "zip", "source")).read_bytes()
    mirror |= {"share": 1, "ranges": change != "no ranges"}
    assert "is sound" in zoo("data", "fetch", "APY")
    assert Path("cache/downloads/xlsa17.zip").read_bytes() == archive.read_bytes()
    assert (mirror["sent"] == archive.stat().st_size) == (change == "none")
    assert cached_files() == ["att_splits.mat", "res101.mat", "xlsa17.zip"]


def test_a_web_page_in_place_of_the_archive_is_not_kept(mirror):
    mirror["files"]["/xlsa17.zip"] = b"<html>Please log in</html>"
    assert "zoo data add APY" in refused("data", "fetch", "APY")
    assert cached_files() == []


def test_offline_names_the_files_their_address_and_the_command(monkeypatch):
    with socket.socket() as deaf:  # ours, and not listening
        deaf.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        monkeypatch.setenv("ZOO_DATA_MIRROR", address)
        message = refused("run", "cegzsl", "--dataset", "CUB", "--semantics", "sent")
    for words in ("res101.mat", f"{address}/xlsa17.zip", f"{address}/sent_splits.mat", "zoo data add CUB"):
        assert words in message
    assert not Path("runs").exists()


@pytest.mark.parametrize("source", ["xlsa17.zip", "source", "source/xlsa17/data/APY"])
def test_add_takes_an_archive_or_a_folder(archive, source):
    (report,) = json.loads(zoo("data", "add", "APY", source, "--json"))
    assert report["counts"]["unseen"] == 12
    assert cached_files() == ["att_splits.mat", "res101.mat"]


def test_data_dir_may_be_an_unpacked_archive(archive, monkeypatch):
    monkeypatch.setenv("ZOO_DATA_DIR", "source/xlsa17")
    assert zoo_core.check_data("APY")[0]["location"].endswith("source/xlsa17/data/APY")


def test_add_refuses_other_data_and_never_replaces(archive, toy):
    assert "has 12 classes, but APY has 32" in refused("data", "add", "APY", toy)
    assert cached_files() == []
    before = zoo_core.add_data("APY", archive)
    assert "is there already" in refused("data", "add", "APY", write_xlsa("new", toy_arrays(classes=32)))
    assert zoo_core.check_data("APY") == before


def test_an_archives_names_do_not_choose_where_files_land(archive):
    with zipfile.ZipFile("odd.zip", "w") as odd:
        for name in ("res101.mat", "att_splits.mat"):
            odd.writestr(f"../../APY/{name}", Path("source/xlsa17/data/APY", name).read_bytes())
    zoo("data", "add", "APY", "odd.zip", "--data-dir", "a/b/c")
    assert {str(path.parent) for path in Path("a").rglob("*.mat")} == {"a/b/c/APY"}


def test_photos_are_fetched_on_request(mirror):
    arrays = toy_arrays(classes=102, unseen=20, per_class=5)
    arrays["image_files"] = np.array([f"/far/jpg/image_{row}.jpg" for row in range(510)], dtype=object)[
        :, None
    ]
    write_xlsa("flowers/cvpr18xian/data/FLO", arrays)
    Path("jpg").mkdir()
    for row in range(510):
        Path(f"jpg/image_{row}.jpg").write_text(str(row))
    mirror["files"]["/cvpr18xian.zip"] = Path(shutil.make_archive("features", "zip", "flowers")).read_bytes()
    mirror["files"]["/102flowers.tgz"] = Path(shutil.make_archive("photos", "gztar", ".", "jpg")).read_bytes()
    assert not json.loads(zoo("data", "fetch", "FLO", "--json"))[0]["photos"]
    assert json.loads(zoo("data", "fetch", "FLO", "--images", "--json"))[0]["photos"]
    assert Path("cache/data/FLO/images/image_7.jpg").read_text() == "7"
