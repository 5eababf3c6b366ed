"""Places for notices to go: a mock that records each request, and the real Alertmanager."""

import json
import math
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.request import urlopen

from standardwebhooks import Webhook, WebhookVerificationError

from tests.support.needs import program
from tests.support.processes import PATIENCE_S, eventually

SECRET = "whsec_MDEyMzQ1Njc4OTAxMjM0NTY3ODkwMTIz"
HANG = "hang"


class Mock:
    """Answers with each of `script` in turn, and then with `answer`: a status, (status, headers) or HANG."""

    def __init__(self, *script, answer=200):
        self.script, self.answer, self.requests = list(script), answer, []
        self.max_bytes = math.inf
        self._closing = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _handler(self))
        self.url = f"http://127.0.0.1:{self._server.server_port}/hook/T0P5ECRET"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def respond(self, request):
        answer = self.script.pop(0) if self.script else self.answer
        if len(request.body) > self.max_bytes:
            answer = 413
        request.status, headers = answer if isinstance(answer, tuple) else (answer, {})
        with suppress(WebhookVerificationError):  # now, as a signature is good for only 5 minutes
            request.verified = Webhook(SECRET).verify(request.body, request.headers)
        self.requests.append(request)
        if answer == HANG:
            self._closing.wait()
        return request.status, headers

    def taken(self):
        return [request for request in self.requests if request.status in (200, 202)]

    def notices(self):
        """Those that it took as a webhook, each of which must have been signed."""
        return [notice for request in self.taken() for notice in request.verified["data"]["notices"]]

    def news(self):
        return [(each["change"]["run_id"], each["status"], each["change"]["to"]) for each in self.notices()]

    def as_webhook(self, name="hook"):
        return f'[receiver.{name}]\nkind = "webhook"\nurl = "{self.url}"\nsecret = "{SECRET}"\ngroup_s = 0\n'


def _handler(mock):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            request = SimpleNamespace(
                path=self.path, headers=dict(self.headers), body=body, at=time.monotonic()
            )
            status, headers = mock.respond(request)
            if status != HANG:
                self.send_response(status)
                for name, value in {"Content-Length": "0", **headers}.items():
                    self.send_header(name, value)
                self.end_headers()

        def log_message(self, *_):
            pass

    return Handler


@contextmanager
def refusing_url():
    """A port of our own on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}/hook/T0P5ECRET"


class Alertmanager:
    """It passes what it is sent on to `downstream`, at once."""

    def __init__(self, folder, downstream):
        self._folder = folder
        receiver = {"name": "people", "webhook_configs": [{"url": downstream.url}]}
        route = {"receiver": "people", "group_by": ["..."], "group_wait": "0s", "group_interval": "1s"}
        (folder / "alertmanager.yml").write_text(json.dumps({"route": route, "receivers": [receiver]}))
        with refusing_url() as free:
            self.url = free.partition("/hook")[0]

    def __enter__(self):
        self._process = subprocess.Popen(
            [
                program("prometheus-alertmanager", "alertmanager"),
                f"--config.file={self._folder / 'alertmanager.yml'}",
                f"--storage.path={self._folder / 'alertmanager'}",
                f"--web.listen-address={self.url.removeprefix('http://')}",
                "--cluster.listen-address=",
                "--log.level=warn",
            ]
        )
        eventually(self._is_ready)
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def alerts(self):
        """Those that are firing."""
        with urlopen(f"{self.url}/api/v2/alerts", timeout=PATIENCE_S) as answer:
            return json.load(answer)

    def _is_ready(self):
        assert self._process.poll() is None, "Alertmanager did not start"
        with suppress(OSError):
            return self.alerts() is not None
