"""A local stand-in for the sites that the data sets come from."""

import http.server
import threading

import pytest

from gclfast.datasets import downloads, npz, ogb, planetoid
from gclfast.files.collections import tu


@pytest.fixture
def served(monkeypatch):
    """A dict of the files that a server on 127.0.0.1 offers: bytes, or (bytes, claimed length)."""
    files = {}

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            content = files.get(self.path.rpartition("/")[2])
            if content is None:
                return self.send_error(404)
            body, length = content if isinstance(content, tuple) else (content, len(content))
            self.send_response(200)
            self.send_header("Content-Length", str(length))
            self.end_headers()
            self.wfile.write(body)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(downloads, "SHA256", {})  # The served files are generated.
        for module in (npz, ogb, planetoid, tu):
            monkeypatch.setattr(module, "URL", f"http://127.0.0.1:{server.server_port}/data")
        yield files
        server.shutdown()
