"""A local server that answers as the Hugging Face hub does, with the models in some folders."""

import hashlib
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

from huggingface_hub import constants

COMMIT = "1" * 40


@contextmanager
def mock_hub(monkeypatch, cache, models, status=None):
    """`models` has each name's folder, and `status` is for every answer. Lists the files asked."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            if "/resolve/" in self.path:
                requests.append(self.path)
            name, _, rest = self.path.removeprefix("/").partition("/resolve/")
            path = models[name] / rest.partition("/")[2] if name in models else None
            content = path.read_bytes() if path and path.is_file() else b""
            self.send_response(status or (200 if content else 404))
            if not content and not status:
                self.send_header("X-Error-Code", "EntryNotFound" if path else "RepoNotFound")
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", hashlib.sha256(content).hexdigest())
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            return content

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(cache))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield requests
        finally:
            server.shutdown()
