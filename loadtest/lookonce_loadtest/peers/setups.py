"""The ways to set up each peer that are worth trying."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from lookonce_loadtest import servers
from lookonce_loadtest.plan import Body

BATCH = 4


@dataclass(frozen=True)
class Peer:
    name: str
    # The path that answers once it is ready, and the body that it takes fastest.
    ready: str
    body: Body
    for_throughput: list[dict[str, int]]
    for_latency: dict[str, int]

    def start(self, model: Path, setup: dict[str, int]) -> AbstractContextManager[servers.Server]:
        flags = [f"--{name}={value}" for name, value in setup.items()]
        module = f"lookonce_loadtest.peers.with_{self.name.lower()}"
        return servers.running(module, "--model", model, *flags, ready=self.ready)


def peers_for(cores: int) -> list[Peer]:
    """Each peer's setups: a worker a core for throughput, and one on all cores for latency."""
    plain, wide = {"workers": cores}, {"threads": cores}
    batching, forked = plain | {"batch": BATCH}, {"processes": cores, "workers": 2}
    return [
        Peer("FastAPI", "/openapi.json", "raw", [plain, forked], wide),
        Peer("LitServe", "/health", "multipart", [plain, batching], wide),
        Peer("mosec", "/", "raw", [plain, batching], wide),
    ]
