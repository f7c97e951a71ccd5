import re
import tomllib

from packaging.requirements import Requirement

from tests.support import ROOT

WHOLE, CLIENT = (
    tomllib.loads((folder / "pyproject.toml").read_text()) for folder in (ROOT, ROOT / "client")
)


def test_the_whole_has_the_clients_version_and_needs_all_that_it_does():
    assert CLIENT["project"]["version"] == WHOLE["project"]["version"]
    assert set(CLIENT["project"]["dependencies"]) <= set(WHOLE["project"]["dependencies"])


def test_every_package_says_that_it_is_typed():
    packages = WHOLE["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    assert [each for each in packages if not (ROOT / each / "py.typed").exists()] == []


def test_the_lock_pins_an_allowed_version_of_each_dependency_and_names_no_place():
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    assert [line for line in lines if not re.fullmatch(r"[\w.-]+==[^/]+", line)] == []
    pins = [(each.name, next(iter(each.specifier)).version) for each in map(Requirement, lines)]
    for needed in map(Requirement, WHOLE["project"]["dependencies"]):
        versions = [version for name, version in pins if name == needed.name]
        assert versions, needed
        assert all(version in needed.specifier for version in versions), needed
