"""A real `runvitals notify`, with the routes.toml of a folder."""

import re
import subprocess
from contextlib import contextmanager
from types import SimpleNamespace
from urllib.error import HTTPError
from urllib.request import urlopen

from tests.support.processes import PATIENCE_S, clean_environment, command_line, eventually


@contextmanager
def notify(folder, kafka):
    log = folder / "notify.log"
    line = command_line("notify", "--routes", "routes.toml", "--port", 0, "--partitions", 4, kafka=kafka)
    with log.open("w") as output:
        process = subprocess.Popen(line, cwd=folder, stderr=output, env=clean_environment())
    try:
        url = eventually(lambda: re.search(r"health at (\S+)/healthz", log.read_text()), log.read_text)[1]
        yield SimpleNamespace(process=process, log=log.read_text, get=lambda path: get(url + path))
    finally:
        process.kill()
        process.wait()


def get(url):
    try:
        with urlopen(url, timeout=PATIENCE_S) as answer:
            return answer.status, answer.read().decode()
    except HTTPError as error:
        return error.code, error.read().decode()
