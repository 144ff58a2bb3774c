import base64
import json
import socket
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
import safetensors.torch
import trustme
from safetensors import safe_open

from hsizoo import save
from hsizoo.checkpoint.header import FIELD, checksum
from tests.cli.conftest import hsizoo, result, toy  # noqa: F401
from tests.zoo import fitted

TOKEN = "hf_dummy"


@pytest.fixture(scope="session")
def trained():
    return fitted("hmd1")


@pytest.fixture
def checkpoint(trained, tmp_path):
    save(trained, tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"


@pytest.fixture
def edited(checkpoint):
    """Rewrites the checkpoint after `change(metadata, tensors)`. Text that it returns replaces the metadata.

    The checksum is made to fit, as someone with ill intent would.
    """

    def edit(change):
        with safe_open(checkpoint, "pt") as file:
            metadata = json.loads(file.metadata()["hsizoo"])
        tensors = safetensors.torch.load(checkpoint.read_bytes())
        text = change(metadata, tensors)
        metadata[FIELD] = checksum(metadata, safetensors.torch.save(tensors))
        text = text if isinstance(text, str) else json.dumps(metadata)
        checkpoint.write_bytes(safetensors.torch.save(tensors, {"hsizoo": text}))
        return checkpoint

    return edit


@pytest.fixture
def serve(monkeypatch):
    """Starts loopback servers that reply with `answer(request)`. No other host can be reached meanwhile."""
    resolve, servers = socket.getaddrinfo, []

    def only_loopback(host, *rest, **options):
        assert host == "127.0.0.1", f"a test tried to reach {host}"
        return resolve(host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def start(answer, tls=None):
        class Handler(BaseHTTPRequestHandler):
            def reply(self):
                self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                status, body, *headers = answer(self)
                body = body if isinstance(body, bytes) else json.dumps(body).encode()
                self.send_response(status)
                for name, value in ({"Content-Length": len(body)} | dict(*headers)).items():
                    if value is not None:
                        self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

            do_GET = do_POST = reply  # noqa: N815

            def log_message(self, *_):
                pass

        servers.append(server := ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return f"http{'s' if tls else ''}://127.0.0.1:{server.server_port}"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def https(serve, monkeypatch, tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "authority.pem"))
    return lambda answer: serve(answer, context)


@pytest.fixture
def hub(serve, monkeypatch, tmp_path):
    """A stand-in for the Hub with the one repository ana/crops, which does not exist while `private` is None."""
    state = SimpleNamespace(private=None, commits=[{}], writable=True, paths=[])

    def sha():
        return f"{len(state.commits) - 1:040x}"

    def answer(request):
        path, known = request.path, request.headers.get("Authorization") == f"Bearer {TOKEN}"
        state.paths.append(path)
        if (request.command == "POST" or state.private) and not known:
            return 401, {"error": "Invalid credentials"}
        if request.command == "POST" and not state.writable:
            return 403, {"error": "Forbidden"}
        if path == "/api/repos/create":
            asked, status = json.loads(request.body), 200 if state.private is None else 409
            if status == 200:
                state.private = asked.get("private", asked.get("visibility") == "private")
            return status, {"url": f"{endpoint}/ana/crops"}
        if path == "/api/validate-yaml":
            return 200, {}
        if state.private is not None and path == "/api/models/ana/crops":
            files = [{"rfilename": name} for name in state.commits[-1]]
            return 200, {"id": "ana/crops", "private": state.private, "sha": sha(), "siblings": files}
        if path == "/api/models/ana/crops/preupload/main":
            files = json.loads(request.body)["files"]
            return 200, {"files": [{"path": f["path"], "uploadMode": "regular", "shouldIgnore": False} for f in files]}
        if path == "/api/models/ana/crops/commit/main":
            files = [line["value"] for line in map(json.loads, request.body.splitlines()) if line["key"] == "file"]
            state.commits.append(state.commits[-1] | {f["path"]: base64.b64decode(f["content"]) for f in files})
            return 200, {"commitUrl": f"{endpoint}/ana/crops/commit/{sha()}", "commitOid": sha()}
        revision, _, name = path.removeprefix("/ana/crops/resolve/").partition("/")
        versions = {f"{n:040x}": files for n, files in enumerate(state.commits)} | {"main": state.commits[-1]}
        return (200, versions[revision][name]) if name in versions.get(revision, {}) else (404, {"error": "Not found"})

    endpoint = serve(answer)
    environment = {"ENDPOINT": endpoint, "TOKEN": TOKEN, "HOME": str(tmp_path / "hf"), "HUB_DISABLE_TELEMETRY": "1"}
    for name, value in environment.items():
        monkeypatch.setenv(f"HF_{name}", value)
    from huggingface_hub import constants  # which reads the environment only when it is first imported

    monkeypatch.setattr(constants, "ENDPOINT", endpoint)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "hf/token"))
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", endpoint + "/{repo_id}/resolve/{revision}/{filename}")
    return state
