import gc

import httpx
import pytest
import skimage.data
from hypothesis import settings
from PIL import Image

from lookonce import Detector
from lookonce_loadtest import servers
from lookonce_loadtest.free_network import write_free_network
from tests.support import ROOT, encoded, lacking

pytest_plugins = ["tests.browser"]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def pytest_collection_finish():
    gc.freeze()  # With PyTorch imported, a full collection stalls this process's servers.


@pytest.fixture(scope="session")
def shared():
    """Outside data, which is not part of the project."""
    folder = ROOT.parent / "shared"
    return folder if folder.is_dir() else lacking(f"the test data in {folder}")


@pytest.fixture(scope="session")
def cat():
    return Image.fromarray(skimage.data.chelsea())


@pytest.fixture(scope="session")
def astronaut():
    return Image.fromarray(skimage.data.astronaut())


@pytest.fixture(scope="session")
def motorcycle():
    return Image.fromarray(skimage.data.stereo_motorcycle()[0])


@pytest.fixture(scope="session")
def jpeg(motorcycle):
    return encoded(motorcycle)


@pytest.fixture(scope="session")
def photos(tmp_path_factory, cat, astronaut, motorcycle):
    """A folder of photos, each named for what it shows."""
    folder = tmp_path_factory.mktemp("photos")
    for label, image in {"cat": cat, "person": astronaut, "motorbike": motorcycle}.items():
        image.save(folder / f"{label}.jpg", quality=95)
    return folder


@pytest.fixture(scope="session")
def detector():
    return Detector(device="cpu")


@pytest.fixture(scope="session")
def expected(detector, jpeg):
    return detector.detect(jpeg)


@pytest.fixture(scope="session")
def free_model(tmp_path_factory):
    """A model that reports a dog, a bicycle and a car in any image, at no cost."""
    return write_free_network(tmp_path_factory.mktemp("models") / "free.onnx")


@pytest.fixture(scope="session")
def server(free_model):
    with servers.lookonce(
        "--model",
        "default",
        "--model",
        free_model,
        "--device",
        "cpu",
        "--allow-host",
        "insecure.test",
    ) as running:
        yield running


@pytest.fixture(scope="session")
def http(server):
    with httpx.Client(base_url=server.url, timeout=60) as client:
        yield client


@pytest.fixture
def rig(free_model, tmp_path):
    """Start servers in this process, with a backend that a test can hold up or break."""
    from tests.rig import Rig

    started = []

    def start(**settings):
        usual = {"models": (str(free_model),), "device": "cpu"}
        started.append(Rig(**usual | {"data_dir": tmp_path / f"data{len(started)}"} | settings))
        return started[-1]

    yield start
    for each in started:
        each.stop()
