import pytest

from tests.trainer.shapes import write_shapes


@pytest.fixture(scope="session")
def few(tmp_path_factory):
    return write_shapes(tmp_path_factory.mktemp("few"), {"train": 4})
