"""What kubectl renders from deploy/, checked without a cluster."""

import kubernetes_validate
import pytest
import yaml

from runvitals.kafka import KafkaSettings
from runvitals.streams.log.topics import DEFAULT_PARTITIONS
from tests.deploy.files import DEPLOY, kubernetes_objects, output_of, parsed_options

pytestmark = pytest.mark.slow

PARTS = ["worker", "serve", "notify"]


def of_kind(kind):
    return {each["metadata"]["name"]: each for each in kubernetes_objects() if each["kind"] == kind}


def pod_of(part):
    return of_kind("Deployment")[f"runvitals-{part}"]["spec"]["template"]


def environment_of(part):
    (container,) = pod_of(part)["spec"]["containers"]
    (name,) = (source["configMapRef"]["name"] for source in container["envFrom"] if "configMapRef" in source)
    return of_kind("ConfigMap")[name]["data"]


def mount(pod, root):
    """Makes the pod's volumes under `root`."""
    volumes = {volume["name"]: volume for volume in pod["volumes"]}
    for mounted in pod["containers"][0]["volumeMounts"]:
        folder, volume = root / mounted["mountPath"].lstrip("/"), volumes[mounted["name"]]
        folder.mkdir(parents=True)
        if claim := volume.get("persistentVolumeClaim"):
            assert claim["claimName"] in of_kind("PersistentVolumeClaim")
        if source := volume.get("configMap"):
            for name, text in of_kind("ConfigMap")[source["name"]]["data"].items():
                (folder / name).write_text(text)


def test_every_object_of_kubernetes_own_fits_its_strict_schema():
    builtin = [each for each in kubernetes_objects() if each["kind"] != "ScaledObject"]
    assert len(builtin) > len(PARTS)
    for each in builtin:
        kubernetes_validate.validate(each, "1.34", strict=True)


@pytest.mark.parametrize("part", PARTS)
def test_the_real_command_takes_the_pods_arguments_and_listens_where_it_is_probed(part, tmp_path):
    pod = pod_of(part)["spec"]
    (container,) = pod["containers"]
    mount(pod, tmp_path)
    arguments = [f"{tmp_path}{word}" if word.startswith("/") else word for word in container["args"]]

    options = parsed_options(arguments, environment_of(part))

    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    probed = {
        ports[container[f"{kind}Probe"]["httpGet"]["port"]] for kind in ("startup", "liveness", "readiness")
    }
    assert (arguments[0], options["host"], {options["port"]}) == (part, "0.0.0.0", probed)
    assert part != "notify" or options["data"].is_dir()


@pytest.mark.parametrize("part", PARTS)
def test_pods_are_restricted_and_get_no_stray_variables(part):
    pod = pod_of(part)["spec"]
    (container,) = pod["containers"]
    assert pod["securityContext"]["runAsNonRoot"]
    assert pod["enableServiceLinks"] is False
    assert container["securityContext"] == {
        "allowPrivilegeEscalation": False,
        "readOnlyRootFilesystem": True,
        "capabilities": {"drop": ["ALL"]},
    }


def test_each_selector_picks_the_pods_of_its_own_part():
    selectors = [(name, each["spec"]["selector"]) for name, each in of_kind("Service").items()]
    for kind in ("Deployment", "PodDisruptionBudget"):
        selectors += [(name, each["spec"]["selector"]["matchLabels"]) for name, each in of_kind(kind).items()]
    for name, selector in selectors:
        picked = [part for part in PARTS if selector.items() <= pod_of(part)["metadata"]["labels"].items()]
        assert picked == [name.removeprefix("runvitals-")]


def test_workers_scale_on_their_own_groups_lag_and_never_to_zero():
    scaling = of_kind("ScaledObject")["runvitals-worker"]["spec"]
    (trigger,) = (trigger["metadata"] for trigger in scaling["triggers"])
    kafka = KafkaSettings()

    assert (trigger["topic"], trigger["consumerGroup"]) == (kafka.events_topic, kafka.group)
    assert trigger["bootstrapServersFromEnv"] in environment_of("worker")
    assert 0 < scaling["minReplicaCount"] < scaling["maxReplicaCount"] <= DEFAULT_PARTITIONS
    assert "replicas" not in of_kind("Deployment")[scaling["scaleTargetRef"]["name"]]["spec"]


def test_the_scrape_configuration_is_sound_and_selects_our_pods(tmp_path):
    configuration = yaml.safe_load((DEPLOY / "prometheus/kubernetes.yml").read_text())
    # Debian builds Prometheus without Kubernetes discovery.
    (discovery,) = configuration["scrape_configs"][0].pop("kubernetes_sd_configs")
    (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(configuration))
    output_of("promtool", "check", "config", "--syntax-only", tmp_path / "prometheus.yml")

    label, value = discovery["selectors"][0]["label"].split("=")
    assert {pod_of(part)["metadata"]["labels"][label] for part in PARTS} == {value}
    assert {each["metadata"]["namespace"] for each in kubernetes_objects()} == {
        *discovery["namespaces"]["names"]
    }
