import numpy as np
import pytest

from lookonce_loadtest.cameras.labelled import clips_in
from lookonce_models.errors import DatasetError
from tests.support import cli
from tests.videos import write_video


def rows_of(output):
    return [[cell.strip() for cell in row.split("|")[1:-1]] for row in output.splitlines()]


def test_the_truth_is_a_range_and_miscounts_are_the_distance_from_it(tmp_path):
    write_video(tmp_path / "a.mp4", [np.zeros((100, 100, 3), np.uint8)])
    # One crosses the middle, one turns just past it, and one is flagged to be left out.
    walks = {(1, 1): [40, 50, 60], (2, 1): [40, 53, 40], (3, 0): [60, 50, 40]}
    rows = [
        f"{frame},{track},{x - 5},10,10,30,{flag}"
        for (track, flag), places in walks.items()
        for frame, x in enumerate(places, 1)
    ]
    (tmp_path / "a.txt").write_text("\n".join(rows))
    [clip] = clips_in(tmp_path, [])
    counts = [(1, 0), (2, 1), (0, 0), (4, 2)]
    assert [clip.miscounts({"x5": {"in": a, "out": b}}) for a, b in counts] == [0, 0, 1, 3]
    (tmp_path / "a.txt").write_text("1,2")
    with pytest.raises(DatasetError, match="expected rows of frame, id"):
        clips_in(tmp_path, [])


def test_the_benchmark_counts_a_clip_in_two_encodings(shared, tmp_path):
    for suffix in (".mp4", ".txt"):
        (tmp_path / f"campus{suffix}").symlink_to(shared / f"counting/TUD-Campus{suffix}")
    model = shared / "reference/onnx/yolov8n-int8.onnx"
    rows = rows_of(cli("benchmark", "counting", "--clips", tmp_path, "--model", model).stdout)
    ours = {row[1]: int(row[3]) for row in rows if row[:1] == ["lookonce"]}
    assert ["Miscounts in 23 to 26 crossings", "Encoding", "campus"] in [row[:3] for row in rows]
    assert list(ours) == ["as given", "another"]
    assert max(ours.values()) <= 5
