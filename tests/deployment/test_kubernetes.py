"""What can be known of the manifests in deploy/ without a cluster."""

import os
import subprocess
from pathlib import Path

import pytest
import typer
import yaml

from endcap_cli.main import app
from endcap_cli.train import HELD_BACK
from harness import free_port, require, serving

DEPLOY = Path(__file__).parents[2] / "deploy"
COMMANDS = typer.main.get_command(app).commands
PROBES = ["startupProbe", "readinessProbe", "livenessProbe"]


@pytest.fixture(scope="module")
def objects():
    """By kind. Every file is in a kustomization, which names every image."""
    found = {}
    for path in DEPLOY.rglob("kustomization.yaml"):
        kustomization = yaml.safe_load(path.read_text())
        assert {*kustomization["resources"], path.name} == {file.name for file in path.parent.glob("*.yaml")}
        texts = [(path.parent / name).read_text() for name in kustomization["resources"]]
        these = {each["kind"]: each for text in texts for each in yaml.safe_load_all(text)}
        images = {container(each)["image"] for each in these.values() if pod(each)}
        assert images == {image["name"] for image in kustomization["images"]}
        found |= these
    return found


def pod(workload):
    spec = workload.get("spec", {})
    return spec.get("jobTemplate", {}).get("spec", spec).get("template")


def container(workload):
    (only,) = pod(workload)["spec"]["containers"]
    return only


def parsed(objects, name, *arguments):
    """The command's options, as it reads them from its arguments and the ConfigMap."""
    with pytest.MonkeyPatch.context() as patch:
        for variable, value in objects["ConfigMap"]["data"].items():
            patch.setenv(variable, value)
        options = COMMANDS[name].make_context(name, list(arguments)).params
    assert options["dir"].startswith("s3://")
    return options


def test_every_pod_gets_the_settings_and_has_its_volumes(objects):
    settings = objects["ConfigMap"]
    known = {parameter.envvar for command in COMMANDS.values() for parameter in command.params}
    assert {name for name in settings["data"] if name.startswith("ENDCAP_")} <= known
    for workload in map(objects.get, ["Deployment", "CronJob", "Job"]):
        assert {"configMapRef": {"name": settings["metadata"]["name"]}} in container(workload)["envFrom"]
        mounts = {mount["name"]: mount["mountPath"] for mount in container(workload)["volumeMounts"]}
        assert mounts.keys() == {volume["name"] for volume in pod(workload)["spec"]["volumes"]}
        assert any(Path(settings["data"]["XDG_CACHE_HOME"]).is_relative_to(path) for path in mounts.values())


def test_the_service_the_autoscaler_and_the_budget_find_the_workers_alone(objects):
    deployment, service = objects["Deployment"], objects["Service"]
    selector = deployment["spec"]["selector"]["matchLabels"]
    assert selector == service["spec"]["selector"] == objects["PodDisruptionBudget"]["spec"]["selector"]["matchLabels"]
    chosen = [kind for kind, each in objects.items() if pod(each) and pod(each)["metadata"]["labels"] == selector]
    assert chosen == ["Deployment"]
    assert objects["HorizontalPodAutoscaler"]["spec"]["scaleTargetRef"]["name"] == deployment["metadata"]["name"]
    assert service["metadata"]["name"] != "endcap"

    worker = container(deployment)
    options, (port,) = parsed(objects, *worker["args"]), worker["ports"]
    assert (options["port"], options["workers"]) == (port["containerPort"], int(worker["resources"]["requests"]["cpu"]))
    named = {service["spec"]["ports"][0]["targetPort"], *(worker[probe]["httpGet"]["port"] for probe in PROBES)}
    assert named == {port["name"]}


def test_the_probes_need_no_key_and_no_store(objects, data_dir):
    with serving(data_dir, "--store", f"redis+cluster://127.0.0.1:{free_port()}", ENDCAP_ADMIN_KEY="k" * 32) as client:
        for probe in map(container(objects["Deployment"]).get, PROBES):
            assert client.get(probe["httpGet"]["path"], headers={"host": "a-pod:8000"}).status_code == 200


def test_training_prunes_and_a_held_back_release_is_not_tried_again(objects):
    assert parsed(objects, *container(objects["CronJob"])["args"])["keep"] == 5
    (rule,) = objects["CronJob"]["spec"]["jobTemplate"]["spec"]["podFailurePolicy"]["rules"]
    assert rule["onExitCodes"]["values"] == [HELD_BACK]


def test_the_jobs_volume_binds_to_any_storage_class_and_all_its_pods_can_mount_it(objects):
    assert objects["PersistentVolumeClaim"]["spec"]["accessModes"] == ["ReadWriteOnce"]
    template = pod(objects["Job"])
    (term,) = template["spec"]["affinity"]["podAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
    assert term["topologyKey"] == "kubernetes.io/hostname"
    assert term["labelSelector"]["matchLabels"] == template["metadata"]["labels"]


def test_the_jobs_pods_write_each_shard_once(objects, tmp_path):
    require("tini")
    echo = tmp_path / "endcap"
    echo.write_text('#!/bin/sh\necho "$@"')
    echo.chmod(0o700)
    count, calls = objects["Job"]["spec"]["completions"], []
    for index in range(count):
        variables = {"JOB_COMPLETION_INDEX": str(index), "PATH": f"{tmp_path}:{os.environ['PATH']}"}
        line = subprocess.check_output(container(objects["Job"])["command"], env=variables, text=True)
        calls.append(parsed(objects, *line.split()))
    assert [call["shard"] for call in calls] == [f"{n + 1}/{count}" for n in range(count)]
    assert len({call["out"] for call in calls}) == count
