import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.ops import batched_nms

from lookonce_models.postprocess.detections import Detections
from lookonce_models.postprocess.nms import suppress


@given(st.integers(0, 999), st.integers(0, 400), st.floats(0.05, 0.95), st.integers(1, 400))
def test_it_agrees_with_torchvision(seed, count, iou, limit):
    random = np.random.default_rng(seed)
    corners = random.uniform(0, 60, (count, 2))
    xyxy = np.float32(np.hstack([corners, corners + random.uniform(1, 60, (count, 2))]))
    scores = np.float32(random.permutation(count) / 400)
    candidates = Detections(xyxy, scores, random.integers(3, size=count))

    kept = batched_nms(*map(torch.from_numpy, (xyxy, scores, candidates.class_id)), iou)[:limit]
    assert suppress(candidates, iou, limit).xyxy.tolist() == xyxy[kept.numpy()].tolist()
