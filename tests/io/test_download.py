import hashlib
import io
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from scipy.io import savemat

from hsizoo.errors import InputError
from hsizoo.io.benchmarks import download as downloading
from hsizoo.io.benchmarks.catalog import CATALOG, File
from hsizoo.io.benchmarks.download import download, unpack
from hsizoo.io.benchmarks.load import is_on_disk, load_scene

CUBE = np.arange(4 * 5 * 6, dtype=np.uint16).reshape(4, 5, 6)
LABELS = np.resize(np.array([1, 10], np.uint8), (4, 5))


class Host(BaseHTTPRequestHandler):
    """Serves /<behaviour>/<file name>."""

    def do_GET(self):
        self.server.asked.append(self.path)
        _, behaviour, name = self.path.split("/")
        if behaviour == "forbidden":
            self.send_error(403)
        elif behaviour == "silent":
            self.server.finished.wait()
        else:
            body = b"<html>Try again later</html>" if behaviour == "html" else self.server.files[name]
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[: len(body) // 2] if behaviour == "cut" else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Host) as server:
        server.files, server.asked, server.finished = {}, [], threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.finished.set()
        server.shutdown()


def offer(server, name, body, *behaviours):
    server.files[name] = body
    urls = tuple(f"http://127.0.0.1:{server.server_port}/{behaviour}/{name}" for behaviour in behaviours)
    return File(name, "sha256:" + hashlib.sha256(body).hexdigest(), urls)


def as_mat(array):
    savemat(buffer := io.BytesIO(), {"array": array})
    return buffer.getvalue()


def as_zip(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, body in members.items():
            archive.writestr(name, body)
    return buffer.getvalue()


def files_in(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def shrink(monkeypatch, name, **files):
    monkeypatch.setitem(CATALOG, name, replace(CATALOG[name], shape=CUBE.shape, labelled=20, **files))


@pytest.fixture
def serve_scene(server, monkeypatch):
    def serve(*behaviours):
        cube = offer(server, "cube.mat", as_mat(CUBE), *behaviours)
        shrink(monkeypatch, "salinas", cube=cube, labels=offer(server, "gt.mat", as_mat(LABELS), *behaviours))

    return serve


@pytest.mark.parametrize("fault", ["forbidden", "html", "cut", "silent"])
def test_a_failing_source_gives_way_to_a_mirror(server, tmp_path, monkeypatch, fault):
    if fault == "silent":
        monkeypatch.setattr(downloading, "TIMEOUT", 1)
    path = download(offer(server, "a.mat", b"spectra" * 100, fault, "good", "forbidden"), tmp_path)
    assert path.read_bytes() == b"spectra" * 100
    assert server.asked == [f"/{fault}/a.mat", "/good/a.mat"]
    assert files_in(tmp_path) == ["a.mat"]


def test_a_scene_is_downloaded_once_with_a_progress_bar(server, serve_scene, tmp_path, capsys, caplog):
    serve_scene("good")
    assert not is_on_disk("salinas", tmp_path)
    for _ in range(2):
        np.testing.assert_array_equal(load_scene("salinas", tmp_path).cube.read(), CUBE)
    assert is_on_disk("salinas", tmp_path)
    assert len(server.asked) == 2
    assert files_in(tmp_path) == ["salinas/cube.mat", "salinas/gt.mat"]
    assert "100%" in capsys.readouterr().err
    assert not caplog.text


def test_when_all_sources_fail_the_message_says_how_and_what_to_do(serve_scene, tmp_path):
    serve_scene("forbidden", "html", "cut")
    with pytest.raises(InputError, match=r"(?s)HTTP 403.*wrong checksum.*was cut.*put them in") as caught:
        load_scene("salinas", tmp_path)
    assert str(tmp_path / "salinas") in str(caught.value)
    assert files_in(tmp_path) == []


def test_a_users_own_copy_is_used_and_left_alone(server, serve_scene, tmp_path, caplog):
    serve_scene("good")
    (tmp_path / "cube.mat").write_bytes(own := as_mat(CUBE + 1))
    np.testing.assert_array_equal(load_scene("salinas", tmp_path).cube.read(), CUBE + 1)
    assert "another checksum" in caplog.text
    assert (tmp_path / "cube.mat").read_bytes() == own
    assert server.asked == ["/good/gt.mat"]


def test_a_root_that_cannot_be_written_is_named(serve_scene, tmp_path):
    serve_scene("good")
    (tmp_path / "root").touch()
    with pytest.raises(InputError, match=r"Set data\.root"):
        load_scene("salinas", tmp_path / "root")


def test_one_archive_serves_both_hyrank_scenes_whatever_its_checksum(server, monkeypatch, tmp_path, caplog):
    members = {}
    for name in ("loukia", "dioni"):
        members |= {f"All/Set/{name}.mat": as_mat(CUBE), f"All/Set/{name}_gt.mat": as_mat(LABELS)}
    archive = replace(offer(server, "all.zip", as_zip(members), "html", "cut", "good"), checksum="md5:0")
    for name in ("loukia", "dioni"):
        shrink(monkeypatch, name, archive=archive, cube=File(f"{name}.mat"), labels=File(f"{name}_gt.mat"))
    load_scene("loukia", tmp_path)
    assert is_on_disk("dioni", tmp_path)
    np.testing.assert_array_equal(load_scene("dioni", tmp_path).cube.read(), CUBE)
    assert server.asked == ["/html/all.zip", "/cut/all.zip", "/good/all.zip"]
    assert "not the one on record" in caplog.text


def test_unpacking_ignores_the_archives_paths(tmp_path):
    (tmp_path / "a.zip").write_bytes(as_zip({"../cube.mat": b"spectra"}))
    unpack(tmp_path / "a.zip", File("cube.mat"), tmp_path / "scene")
    assert files_in(tmp_path) == ["a.zip", "scene/cube.mat"]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (as_zip({"cube.mat": b"spectra"}).replace(b"spectra", b"sceptra"), "damaged"),
        (as_zip({"cube.mat": b"spectra"})[:40], "damaged"),
        (as_zip({"other.mat": b"spectra"}), "holds no cube.mat"),
    ],
    ids=["altered", "cut", "foreign"],
)
def test_a_bad_archive_is_refused_and_kept(tmp_path, body, message):
    (tmp_path / "a.zip").write_bytes(body)
    with pytest.raises(InputError, match=message):
        unpack(tmp_path / "a.zip", File("cube.mat"), tmp_path / "scene")
    assert files_in(tmp_path) == ["a.zip"]
