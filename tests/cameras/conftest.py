from contextlib import ExitStack, closing

import numpy as np
import pytest
import skimage.data
import yaml
from PIL import Image

from lookonce_loadtest import servers
from lookonce_loadtest.cameras import clips
from lookonce_loadtest.cameras.rtsp import rtsp_server
from tests.cameras.http_camera import HttpCamera
from tests.support import program


@pytest.fixture(scope="session")
def wall():
    bricks = Image.fromarray(skimage.data.brick()).resize((640, 360)).convert("RGB")
    return np.asarray(bricks) // 2 + 60


@pytest.fixture(scope="session")
def person(astronaut):
    return np.asarray(astronaut.crop((20, 0, 370, 512)).resize((170, 260)))


@pytest.fixture(scope="session")
def there_and_back(wall, person, tmp_path_factory):
    """After 30 empty frames, someone crosses to the right, waits, and goes back."""
    places = clips.nobody(2) + clips.walk(0.15, 0.8, 2) + clips.walk(0.8, 0.8, 2)
    places += clips.walk(0.8, 0.15, 2) + clips.nobody(1)
    return clips.write_clip(
        tmp_path_factory.mktemp("clips") / "a.mp4", clips.film(wall, person, places)
    )


@pytest.fixture(scope="session")
def rtsp():
    program("mediamtx")
    with rtsp_server() as url:
        yield url


@pytest.fixture
def http_camera(jpeg):
    with closing(HttpCamera(jpeg)) as camera:
        yield camera


@pytest.fixture
def serve(tmp_path):
    """Start a server with this configuration."""
    with ExitStack() as stack:

        def start(*flags, **config):
            (tmp_path / "lookonce.yaml").write_text(
                yaml.dump({"device": "cpu"} | config, sort_keys=False)
            )
            return stack.enter_context(
                servers.lookonce("--config", tmp_path / "lookonce.yaml", *flags)
            )

        yield start
