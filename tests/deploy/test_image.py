"""What can be told of the image without building it."""

import json
import re
import tomllib
from importlib.metadata import requires

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.deploy.files import DEPLOY, kubernetes_objects, parsed_options
from tests.support.paths import ROOT

pytestmark = pytest.mark.slow

DOCKERFILE = (DEPLOY / "Dockerfile").read_text()
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
CONSTRAINTS = ".ci/constraints.txt"


def last(instruction):
    return re.findall(rf"^{instruction} (.*)", DOCKERFILE, re.M)[-1]


def test_the_build_context_is_what_the_package_is_built_from():
    patterns = [
        line for line in (ROOT / ".dockerignore").read_text().splitlines() if not line.startswith("#")
    ]
    admitted = {pattern.removeprefix("!") for pattern in patterns if pattern.startswith("!")}
    folders = PYPROJECT["tool"]["setuptools"]["package-dir"].values()

    assert patterns[0] == "*"
    assert admitted == {CONSTRAINTS, "pyproject.toml", "LICENSE", PYPROJECT["project"]["readme"], *folders}


def test_the_image_installs_an_extra_and_runs_a_command_that_exist():
    (extra,) = re.findall(r"pip install .*'\.\[(\w+)\]'", DOCKERFILE)
    assert extra in PYPROJECT["project"]["optional-dependencies"]
    assert json.loads(last("ENTRYPOINT")) == [*PYPROJECT["project"]["scripts"]]
    assert str(parsed_options(json.loads(last("CMD")), {})["port"]) in last("EXPOSE").split()


def needed_by(requirements, extras, found):
    for each in map(Requirement, requirements):
        name = canonicalize_name(each.name)
        applies = not each.marker or any(each.marker.evaluate({"extra": extra}) for extra in ("", *extras))
        if applies and name not in found:
            found.add(name)
            needed_by(requires(name) or [], each.extras, found)
    return found


def test_the_image_installs_the_tested_version_of_every_package():
    assert re.search(rf"pip install .*-c {CONSTRAINTS} ", DOCKERFILE)
    project, pins = PYPROJECT["project"], re.findall(r"^(\S+)==", (ROOT / CONSTRAINTS).read_text(), re.M)
    wanted = [each for extra in project["optional-dependencies"].values() for each in extra]
    needed = needed_by(project["dependencies"] + wanted, (), {"runvitals"})
    assert needed - {canonicalize_name(name) for name in pins} == {"runvitals"}


def test_the_images_user_is_the_pods_and_not_root():
    pods = [each["spec"]["template"]["spec"] for each in kubernetes_objects() if each["kind"] == "Deployment"]
    users = {"{runAsUser}:{runAsGroup}".format(**pod["securityContext"]) for pod in pods}
    assert users == {last("USER")}
    assert not last("USER").startswith("0")
