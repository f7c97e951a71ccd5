import json
import posixpath
import re
import subprocess

import httpx
import kubernetes_validate
import numpy as np
import pytest
import yaml

from lookonce_loadtest import servers
from lookonce_loadtest.plan import Plan
from lookonce_loadtest.run import run_load
from tests.cameras.receiving import Hook
from tests.support import ROOT, eventually, program
from tests.videos import write_video

DOCKERFILE, PROMETHEUS = ROOT / "Dockerfile", ROOT / "deploy/prometheus"


def output(name, *arguments):
    run = subprocess.run([program(name), *arguments], cwd=ROOT, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    return run.stdout


def test_the_dockerfile_passes_hadolint():
    assert output("hadolint", "Dockerfile") == ""


def test_compose_publishes_only_on_loopback():
    config = json.loads(output("docker-compose", "--profile", "gpu", "config", "--format", "json"))
    services = config["services"]
    assert sorted(services) == ["grafana", "lookonce", "lookonce-gpu", "prometheus"]
    assert {port["host_ip"] for each in services.values() for port in each["ports"]} == {
        "127.0.0.1"
    }
    mounts = [volume for each in services.values() for volume in each.get("volumes", [])]
    assert all((ROOT / each["source"]).is_dir() for each in mounts if each["type"] == "bind")


def test_compose_gives_prometheus_the_key(monkeypatch):
    monkeypatch.setenv("LOOKONCE_API_KEY", "k")
    config = json.loads(output("docker-compose", "config", "--format", "json"))
    [mount] = config["services"]["prometheus"]["configs"]
    [job] = yaml.safe_load((PROMETHEUS / "prometheus.yml").read_text())["scrape_configs"]
    file = posixpath.normpath(f"/etc/prometheus/{job['authorization']['credentials_file']}")
    assert (mount["target"], config["configs"][mount["source"]]["content"]) == (file, "k")


def test_each_server_in_compose_has_its_own_volume_for_the_images_data_folder():
    [folder] = re.findall(r"XDG_DATA_HOME=(\S+)", dockerfile := DOCKERFILE.read_text())
    assert "LOOKONCE_DATA_DIR=" not in dockerfile  # It would override the configuration's.
    assert re.search(rf"install --directory --owner lookonce .*{folder}\b", dockerfile)
    config = json.loads(output("docker-compose", "--profile", "gpu", "config", "--format", "json"))
    mounts = [volume for each in config["services"].values() for volume in each["volumes"]]
    assert [each["source"] for each in mounts if each["target"] == folder] == ["data", "data-gpu"]


def test_cameras_on_kubernetes_are_one_pod_that_owns_its_store():
    flags = "--load-restrictor", "LoadRestrictionsNone"
    built = output("kubectl", "kustomize", *flags, "deploy/kubernetes/cameras")
    objects = {each["kind"]: each for each in yaml.safe_load_all(built)}
    for each in objects.values():
        kubernetes_validate.validate(each, "1.32", strict=True)
    assert sorted(objects) == ["Deployment", "PersistentVolumeClaim", "Service"]
    # Neither the other Deployment's autoscaler nor its Service may take this pod for theirs.
    assert {each["metadata"]["name"] for each in objects.values()} == {"lookonce-cameras"}
    deployment, selector = objects["Deployment"]["spec"], objects["Service"]["spec"]["selector"]
    assert selector == deployment["template"]["metadata"]["labels"] == {"app": "lookonce-cameras"}
    assert (deployment["replicas"], deployment["strategy"]) == (1, {"type": "Recreate"})
    pod = deployment["template"]["spec"]
    assert f"USER {pod['securityContext']['fsGroup']}" in DOCKERFILE.read_text()
    mounts = {each["mountPath"]: each["name"] for each in pod["containers"][0]["volumeMounts"]}
    [store] = (each for each in pod["volumes"] if each["name"] == mounts["/data"])
    assert store["persistentVolumeClaim"] == {"claimName": "lookonce-cameras"}


def test_the_kubernetes_objects_fit_their_schemas():
    documents = list(yaml.safe_load_all((ROOT / "deploy/kubernetes/lookonce.yaml").read_text()))
    with_gpu = list(yaml.safe_load_all(output("kubectl", "kustomize", "deploy/kubernetes")))
    [pod] = (each["spec"]["template"]["spec"] for each in with_gpu if each["kind"] == "Deployment")
    [container] = pod["containers"]
    assert container["resources"]["limits"]["nvidia.com/gpu"] == "1"
    assert container["startupProbe"]["httpGet"]["path"] == "/readyz"
    for document in documents + with_gpu:
        kubernetes_validate.validate(document, "1.32", strict=True)
    assert [each["kind"] for each in documents] == [
        "Deployment",
        "Service",
        "HorizontalPodAutoscaler",
    ]


def test_the_alert_rules_pass_promtool_and_fire():
    assert "12 rules found" in output("promtool", "check", "config", PROMETHEUS / "prometheus.yml")
    assert "SUCCESS" in output("promtool", "test", "rules", "tests/deploy/alerts_test.yml")


@pytest.fixture
def hook():
    with Hook(lambda _: 200) as hook:
        yield hook


def test_every_dashboard_query_returns_data(hook, rig, jpeg, cat, tmp_path):
    clip = write_video(tmp_path / "a.mp4", [np.asarray(cat)[:128, :128]] * 250)
    regions = {"zones": {"a": [[0, 0], [1, 0], [1, 1]]}, "lines": {"b": [[0, 0], [1, 1]]}}
    cameras = {"door": {"url": str(clip), **regions}}
    server = rig(cameras=cameras, notify={"webhook": hook.url}, api_key="k")
    config = yaml.safe_load((PROMETHEUS / "prometheus.yml").read_text())
    as_from_dns = {"__meta_dns_name": "lookonce-gpu"}
    target = {"targets": [server.url.removeprefix("http://")], "labels": as_from_dns}
    [job] = config["scrape_configs"]
    job |= {"static_configs": [target], "dns_sd_configs": []}
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc" / job["authorization"]["credentials_file"]).write_text("k\n")
    config["global"]["scrape_interval"] = "200ms"
    (tmp_path / "etc/prometheus.yml").write_text(yaml.dump(config))
    dashboard = json.loads((ROOT / "deploy/grafana/dashboards/lookonce.json").read_text())
    queries = [each["expr"] for panel in dashboard["panels"] for each in panel["targets"]]
    waiting = {each.replace("$__rate_interval", "1m") for each in queries if "gpu" not in each}
    waiting.add('up{dns_name="lookonce-gpu"}')  # `LookonceDown` needs this label.
    address = f"127.0.0.1:{servers.free_port()}"

    def all_answered():
        plan = Plan(
            f"{server.url}?model=free", (jpeg, b""), rate=20, seconds=0.5, warm_up=0, api_key="k"
        )
        run_load(plan)
        for query in list(waiting):
            try:
                reply = httpx.get(f"http://{address}/api/v1/query", params={"query": query})
            except httpx.TransportError:
                break
            series = reply.json()["data"]["result"] if reply.is_success else []
            if any(each["value"][1] != "NaN" for each in series):
                waiting.remove(query)
        return not waiting

    flags = [
        f"--web.listen-address={address}",
        "--config.file=etc/prometheus.yml",
        "--storage.tsdb.path=data",
    ]
    with subprocess.Popen([program("prometheus"), *flags], cwd=tmp_path) as prometheus:
        try:
            assert eventually(all_answered)
        finally:
            prometheus.terminate()
