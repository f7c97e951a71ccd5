import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lookonce_models.errors import ConflictError
from lookonce_server.http.schemas import Shapes
from lookonce_server.process.configuration import read_settings
from lookonce_server.process.editing import replace_text, with_shapes

FILE = """\
# The shop
---
defaults: &defaults
    fps: 2  # slow
    lines: {shared: [[0, 0], [1, 1]]}
unused: &unused {fps: 1}
cameras:
    # The door
    door:
        url: "rtsp://me:${HOME}@cam/é"   # secret
        zones:
            # Where they pay
            till: [[0.1, 0.5], [0.4, 0.5], [0.4, 1]]   # on the floor
            queue:
              - [0, 0]
              - [0, 1]
              - [1, 1]

        # Counting
        lines:
            gate:
                points: [[0.5, 0], [0.5, 1]]  # down the middle
                classes: [car]

    # The yard
    yard: rtsp://cam/${HOME}  # only a URL
    merged:
        <<: *defaults
        url: rtsp://cam
    flow: &flow {url: "0", fps: 3, }
    empty:
        url: >-
          rtsp://cam
        zones:
        lines: {}
    braces:
        url: "2"
        zones: {  # in braces
            till: [[0, 0], [1, 0], [1, 1]],
            queue: {points: [[0, 0], [1, 0], [1, 1]], classes: [car]}
        }
        lines:
            <<: {shared: [[0, 0], [1, 1]], gate: [[0, 0], [1, 1]]}
            gate: [[0, 1], [1, 1]]
    last:
        url: "1"
        zones:
            till: [[0, 0], [1, 0], [1, 1]]
# The end"""
CAMERAS = ["door", "yard", "merged", "flow", "empty", "braces", "last"]
NAMES = st.sampled_from(
    ["till", "queue", "gate", "shared", "no", "7", "a: b #c", "<<", "é'\"", "lines"]
)
TRIANGLES = [[[0.1, 0.5], [0.4, 0.5], [0.4, 1]], [[0, 0], [1e-5, 1], [1, 1]]]
SEGMENTS = [[[0.5, 0], [0.5, 1]], [[1, 1], [0, 0]]]


def regions(points):
    classes = st.sampled_from([[], ["car"], ["dining table", "7"]])
    shapes = st.fixed_dictionaries({"points": st.sampled_from(points), "classes": classes})
    return st.dictionaries(NAMES, shapes, max_size=3)


def cameras_in(text):
    return read_settings({}, Path("a.yaml"), text).cameras


def edited(text, camera, shapes):
    old = cameras_in(text)[camera].model_dump(mode="json", include={"zones", "lines"})
    return with_shapes(text, camera, old, shapes.model_dump(mode="json"))


@pytest.mark.parametrize("camera", CAMERAS)
@given(zones=regions(TRIANGLES), lines=regions(SEGMENTS))
def test_only_the_shapes_change(camera, zones, lines):
    shapes, before = Shapes(zones=zones, lines=lines), cameras_in(FILE)
    text = edited(FILE, camera, shapes)
    before[camera] = before[camera].model_copy(update=dict(shapes))
    assert {name: dict(each) for name, each in cameras_in(text).items()} == {
        name: dict(each) for name, each in before.items()
    }
    of_shapes = {"# Where they pay", "# on the floor", "# down the middle", "# in braces"}
    assert set(re.findall("# .*", FILE)) - set(re.findall("# .*", text)) <= of_shapes
    assert text.count("${HOME}") == 2


@pytest.mark.parametrize(
    "zones",
    [
        "{\n   a: @,\n   # ours\n   b: {points: @, classes: ['${HOME}']}\n  }",
        "{\n   # ours\n   b: {points: @, classes: ['${HOME}']}, a: @}",
        "\n   <<: {a: @}\n   # ours\n   b: {points: @, classes: ['${HOME}']}",
    ],
)
def test_a_shape_that_stays_keeps_its_variable_in_any_layout(zones):
    text = f"cameras:\n door:\n  url: x\n  zones: {zones}\n".replace("@", str(TRIANGLES[0]))
    old = cameras_in(text)["door"].zones
    changes = [old | {"a": TRIANGLES[1]}, old | {"c": TRIANGLES[1]}]
    for new in changes + [{"b": old["b"], "c": TRIANGLES[1]}] * ("<<" not in zones):
        after = edited(text, "door", shapes := Shapes(zones=new, lines={}))
        assert cameras_in(after)["door"].zones == shapes.zones
        assert "b: {points: [[0.1, 0.5], [0.4, 0.5], [0.4, 1]], classes: ['${HOME}']}" in after
        assert "# ours" in after or "a" not in new


def test_the_comments_between_shapes_outlast_them_all():
    assert "# Where they pay" in edited(FILE, "door", Shapes(zones={}, lines={}))


def test_a_layout_that_cannot_be_edited_is_a_conflict():
    with pytest.raises(ConflictError, match="unusual layout"):
        edited("cameras:\n  a: >-\n    x\n", "a", Shapes(zones={}, lines={"g": SEGMENTS[0]}))


def test_moving_a_corner_changes_one_line():
    door = cameras_in(FILE)["door"]
    gate = {"points": [[0.6, 0], [0.5, 1]], "classes": ["car"]}
    text = edited(FILE, "door", Shapes(zones=door.zones, lines={"gate": gate}))
    assert text == FILE.replace("[[0.5, 0], [0.5, 1]]", "[[0.6, 0.0], [0.5, 1.0]]") + "\n"


@pytest.mark.parametrize(
    "text", ["{cameras: {a: &a {url: x}, b: *a}}", "cameras:\n a: &a x\n b: y"]
)
def test_an_alias_or_a_url_gets_shapes_of_its_own(text):
    cameras = cameras_in(edited(text, "b", Shapes(zones={}, lines={"gate": SEGMENTS[0]})))
    assert [list(each.lines) for each in cameras.values()] == [[], ["gate"]]


def test_shapes_that_another_camera_names_are_not_taken_away():
    text = "cameras:\n a: {url: x, lines: &l {g: [[0, 0], [1, 1]]}}\n b: {url: x, lines: *l}"
    with pytest.raises(ConflictError, match=r"share these shapes as \*l"):
        edited(text, "a", Shapes(zones={}, lines={}))


def test_the_file_keeps_its_mode_its_link_and_its_form(tmp_path):
    file, link = tmp_path / "a.yaml", tmp_path / "link.yaml"
    file.write_bytes(b"\xef\xbb\xbfa: 1\r\n")
    file.chmod(0o600)
    link.symlink_to(file)
    replace_text(link, "a: 2\n")
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (b"\xef\xbb\xbfa: 2\r\n", 0o600)
    assert (link.is_symlink(), len(list(tmp_path.iterdir()))) == (True, 2)
