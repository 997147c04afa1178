import os
import subprocess
import sys

import httpx
import pytest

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
        self.recordings, self._arguments, self.port = folder / "takes", arguments, 0
        self.start()

    def start(self):
        command = [sys.executable, "-c", PROGRAM, "serve", *self._arguments, "--port", self.port]
        command += ["--recordings", self.recordings]
        environment = {k: v for k, v in os.environ.items() if k != "DACTYLO_TOKEN"}
        self._process = subprocess.Popen(
            list(map(str, command)), stdout=subprocess.PIPE, text=True, env=environment
        )
        self.port = httpx.URL(self._process.stdout.readline().split()[-1]).port
        self.url, self.stream = (
            f"http://127.0.0.1:{self.port}",
            f"ws://127.0.0.1:{self.port}/v1/stream",
        )
        self.client = httpx.Client(base_url=self.url, timeout=60, trust_env=False)
        self.client.get("/health").raise_for_status()

    def kill(self):
        self.client.close()
        self._process.kill()
        self._process.communicate()


@pytest.fixture(scope="module")
def serving(tmp_path_factory):
    servers = []

    def start(*arguments):
        servers.append(Server(tmp_path_factory.mktemp("server"), *arguments))
        return servers[-1]

    yield start
    for server in servers:
        server.kill()


@pytest.fixture(scope="module")
def server(serving, topics):
    return serving(topics)
