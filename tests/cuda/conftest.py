from functools import partial

import pytest

from tests.cuda import stand_in


@pytest.fixture(scope="session")
def libraries(tmp_path_factory):
    return stand_in.build(tmp_path_factory.mktemp("stand-in"))


@pytest.fixture
def machine(libraries, tmp_path_factory):
    return partial(stand_in.Machine, libraries, tmp_path_factory.mktemp("machine"))
