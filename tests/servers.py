"""The real server, and a static host, both on loopback."""

import os
import signal
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import httpx

# Any import of torch would fail, and so would a request that takes gigabytes. The types of files
# are as wrong as Windows' registry can have them.
PROGRAM = """
import mimetypes, resource, sys
for suffix in ".css", ".html", ".js":
    mimetypes.add_type("text/plain", suffix)
resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
sys.modules.update(torch=None, transformers=None)
import dactylo.__main__
"""


class Server:
    """The real command, on loopback."""

    def __init__(self, folder, *arguments):
        self.folder, self._arguments, self.port = folder, arguments, 0
        self.recordings = folder / "takes"
        self.start()

    def start(self):
        command = [sys.executable, "-c", PROGRAM, "serve", *self._arguments, "--port", self.port]
        command += ["--recordings", self.recordings]
        environment = {k: v for k, v in os.environ.items() if k != "DACTYLO_TOKEN"}
        self._process = subprocess.Popen(
            list(map(str, command)),
            stdout=subprocess.PIPE,
            text=True,
            env=environment,
            cwd=self.folder,
        )
        self.port = httpx.URL(self._process.stdout.readline().split()[-1]).port
        self.url, self.stream = (
            f"http://127.0.0.1:{self.port}",
            f"ws://127.0.0.1:{self.port}/v1/stream",
        )
        self.client = httpx.Client(base_url=self.url, timeout=60, trust_env=False)
        self.client.get("/health").raise_for_status()

    def freeze(self, frozen):
        self._process.send_signal(signal.SIGSTOP if frozen else signal.SIGCONT)

    def kill(self):
        self.client.close()
        self._process.kill()
        self._process.communicate()


class _PlainHandler(SimpleHTTPRequestHandler):
    def guess_type(self, path):
        """Like many hosts, it knows neither .mjs nor .wasm."""
        types = {".css": "text/css", ".html": "text/html", ".js": "text/javascript"}
        return types.get(os.path.splitext(path)[1], "application/octet-stream")  # noqa: PTH122

    def end_headers(self):
        self.send_header("Cache-Control", "max-age=600")  # as GitHub Pages does
        super().end_headers()

    def send_head(self):
        """Its dates are in whole seconds, too coarse to tell two exports of a test apart."""
        del self.headers["If-Modified-Since"]
        return super().send_head()

    def log_message(self, *_):
        pass


class StaticHost(ThreadingHTTPServer):
    """Serves a folder's files, and lets browsers cache them."""

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), partial(_PlainHandler, directory=folder))
        self.folder, self.url = folder, f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def server_close(self):
        self.shutdown()
        super().server_close()
