import json
import os
import subprocess
import sys

from tests.support import ROOT, program


def test_ray_serve_scales_to_two_nodes_and_outlives_a_replica(photos):
    # Ray listens on every interface, so it gets a network of its own, with only loopback in it.
    isolated = [
        program("unshare"),
        "--map-root-user",
        "--net",
        "--pid",
        "--kill-child",
        "--mount-proc",
    ]
    script = f'{program("ip")} link set lo up && "$@"'
    command = [sys.executable, "-m", "tests.deploy.ray_cluster", photos / "cat.jpg"]
    run = subprocess.run(
        [*isolated, "sh", "-c", script, "sh", *command],
        cwd=ROOT,
        env=os.environ | {"RAY_USAGE_STATS_ENABLED": "0"},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert run.returncode == 0, run.stderr[-3000:]
    seen = json.loads(run.stdout.splitlines()[-1])
    print(seen)
    assert seen["nodes"] == 2
    assert min(seen["after"]["rest cat"], seen["after"]["stream cat"]) > 0
    assert seen["all"].get("rest failed", 0) <= 1  # The one that the replica held.
