"""A real `runvitals serve` process, and a small client of its API."""

import http.client
import json
import re
import subprocess
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlencode

from tests.support.processes import PATIENCE_S, clean_environment, command_line, eventually, kafka_variables


class Server:
    """Embedded, unless given `kafka` settings. It keeps its port and data over `stop`, `kill` and `start`."""

    def __init__(self, folder, *arguments, kafka=None, policy=None, token=None, under=()):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.data = self.folder / "data"
        self.token = token
        self.port = 0
        self._under = under
        self._arguments = ["--data", self.data, *arguments]
        self.kafka = kafka
        if kafka and kafka.partitions:
            self._arguments += ["--partitions", kafka.partitions]
        if policy:
            (self.folder / "policy.toml").write_text(policy)
            self._arguments += ["--policy", self.folder / "policy.toml"]

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        """Returns once it answers."""
        with open(self.folder / "serve.log", "w") as log:
            self.process = subprocess.Popen(
                [
                    *self._under,
                    *command_line("serve", "--port", self.port, *self._arguments, kafka=self.kafka),
                ],
                stdout=log,
                stderr=log,
                env=clean_environment(RUNVITALS_TOKEN=self.token or "", **kafka_variables(self.kafka)),
            )
        address = re.compile(r"is at http://\S+:(\d+)\n")
        eventually(lambda: address.search(self.output()) or self.process.poll() is not None, self.output)
        assert self.process.poll() is None, self.output()
        self.port = int(address.search(self.output())[1])
        self.url = f"http://127.0.0.1:{self.port}"

    def stop(self):
        """Returns its exit status."""
        self.process.terminate()
        return self.process.wait(PATIENCE_S)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def output(self):
        return (self.folder / "serve.log").read_text()

    def open(self, method, path, body=None, headers=None):
        """The response, unread. A header given as None is left out."""
        headers = {"Authorization": self.token and f"Bearer {self.token}", "Connection": "close"} | (
            headers or {}
        )
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE_S)
        connection.request(method, path, body, {name: value for name, value in headers.items() if value})
        return connection.getresponse()

    def request(self, method, path, body=None, headers=None):
        with self.open(method, path, body, headers) as response:
            content = response.read()
        is_json = response.headers.get_content_type() == "application/json"
        parsed = json.loads(content) if is_json else None
        return SimpleNamespace(status=response.status, headers=response.headers, body=content, json=parsed)

    def get(self, path, **query):
        answer = self.request("GET", f"{path}?{urlencode(query, doseq=True)}" if query else path)
        assert answer.status == 200, answer.body
        return answer.json

    def post(self, path, **fields):
        answer = self.request("POST", path, json.dumps(fields))
        assert answer.status == 200, answer.body
        return answer.json

    def send(self, *events):
        answer = self.request("POST", "/v1/events", "\n".join(map(json.dumps, events)))
        assert (answer.status, answer.json.get("rejected")) == (200, 0), answer.body

    def verdicts(self, run_id=None, **query):
        found, after = [], "start"
        while (page := self.get("/v1/verdicts", after=after, limit=1000, **query))["verdicts"]:
            found += page["verdicts"]
            after = page["next"]
        return [change for change in found if run_id in (None, change["run_id"])]

    def wait_for_verdict(self, run_id, verdict):
        return eventually(
            lambda: next((change for change in self.verdicts(run_id) if change["to"] == verdict), None),
            lambda: f"{run_id} had {[change['to'] for change in self.verdicts(run_id)]}\n{self.output()}",
        )

    def wait_for_run(self, run_id, condition):
        """Its view, once that meets the condition."""

        def find():
            answer = self.request("GET", f"/v1/run?{urlencode({'id': run_id})}")
            return answer.status == 200 and condition(answer.json) and answer.json

        return eventually(find, self.output)

    def wait_for_counts(self, agent, **counts):
        """Until the agent's runs are in these groups, and in no other."""

        def found():
            return {group: n for group, n in self.get("/v1/runs", agent=agent)["counts"].items() if n}

        eventually(lambda: found() == counts, found)

    def metrics(self):
        """By sample, as in `name{label="value"}`."""
        lines = self.request("GET", "/metrics").body.decode().splitlines()
        samples = (line.rpartition(" ") for line in lines if not line.startswith("#"))
        return {name: float(value) for name, _, value in samples}
