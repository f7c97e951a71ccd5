"""A camera's snapshot."""

from io import BytesIO

import numpy as np
from PIL import Image

from tests.support import eventually
from tests.videos import write_video


def test_a_small_snapshot_has_its_boxes_in_place_and_two_pixels_wide(rig, tmp_path):
    clip = write_video(tmp_path / "a.mp4", np.zeros((5, 720, 1280, 3), np.uint8))
    http = rig(cameras={"door": {"url": str(clip), "classes": ["dog"]}}).http
    [dog] = eventually(lambda: http.get("/cameras").json()["cameras"][0]["detections"])
    eventually(lambda: http.get("/cameras/door/snapshot.jpg").is_success)
    picture = Image.open(BytesIO(http.get("/cameras/door/snapshot.jpg?size=320").content))
    assert picture.size == (320, 180)
    x1, y1, x2, y2 = (int(side / 4) for side in dog["box"].values())
    row = np.asarray(picture.convert("L"))[(y1 + y2) // 2]
    assert np.flatnonzero(row > row.max() / 2).tolist() == [x1, x1 + 1, x2 - 1, x2]
