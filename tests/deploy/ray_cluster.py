"""Serve on two Ray nodes, kill a replica under load, and print what the clients saw."""

import json
import os
import signal
import sys
import threading
from collections import Counter
from pathlib import Path

import ray
import yaml
from ray import serve
from ray.cluster_utils import Cluster

from lookonce import Client, LookonceError
from lookonce_server.ray_serve import Replica, build
from tests.support import ROOT, eventually


def replicas():
    controller = serve.context._get_global_client()
    deployment = controller.get_serve_details()["applications"]["lookonce"]["deployments"][
        "lookonce"
    ]
    return [each for each in deployment["replicas"] if each["state"] == "RUNNING"]


def main(photo):
    cluster = Cluster()
    for _ in range(2):
        cluster.add_node(num_cpus=1, include_dashboard=False, object_store_memory=10**8)
    ray.init(cluster.address, log_to_driver=False)

    [application] = yaml.safe_load((ROOT / "deploy/ray/serve.yaml").read_text())["applications"]
    [options] = application["deployments"]
    quick = {
        "max_replicas": 2,
        "upscale_delay_s": 0,
        "look_back_period_s": 2,
        "metrics_interval_s": 0.5,
    }
    options["autoscaling_config"] |= quick
    settings = build(application["args"])._bound_deployment.init_args
    serve.start(proxy_location="HeadOnly")
    serve.run(Replica.options(**options).bind(*settings), name="lookonce")

    outcomes, done = Counter(), threading.Event()

    def keep_asking(kind):
        client = Client()
        while not done.wait(0.05):
            try:
                frames = iter(lambda: not done.wait(0.2) and photo, False)
                for result in client.stream(frames) if kind == "stream" else [client.detect(photo)]:
                    outcomes[f"{kind} {result.detections[0].label}"] += 1
            except LookonceError:
                outcomes[f"{kind} failed"] += 1

    clients = [
        threading.Thread(target=keep_asking, args=[kind]) for kind in ["rest"] + ["stream"] * 6
    ]
    try:
        for client in clients:
            client.start()
        first = eventually(lambda: sum(outcomes.values()) > 20 and replicas())[0]
        scaled = eventually(lambda: len(replicas()) == 2 and replicas(), 120)
        os.kill(first["pid"], signal.SIGKILL)
        eventually(lambda: outcomes["stream failed"])
        before = outcomes.copy()
        eventually(lambda: len({each["pid"] for each in replicas()} - {first["pid"]}) == 2, 120)
        nodes = len({each["node_id"] for each in scaled})
        print(json.dumps({"nodes": nodes, "all": outcomes, "after": outcomes - before}))
    finally:
        done.set()
        for client in clients:
            client.join()
        ray.shutdown()
        cluster.shutdown()


if __name__ == "__main__":
    main(Path(sys.argv[1]).read_bytes())
