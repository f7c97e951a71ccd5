"""Join what overlapping tiles found, so that each object is reported once, and whole."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lookonce_models.imaging.tiling import Window
from lookonce_models.postprocess.boxes import area
from lookonce_models.postprocess.detections import Detections
from lookonce_models.utils.arrays import Flags, Floats, Ints

# Two boxes are one object if they have this IoU, in the part of the image that both tiles show.
SAME_IOU = 0.4
# A box is cut if it comes within this share of a tile to an edge that is not the image's.
SEAM = 0.02
# A cut box with this share of its area inside a whole one is a part of it.
PART = 0.7
# A cut box that no other tile bears out keeps this share of its score.
LONE_CUT_SCORE = 0.5
# A box with less than this share of the best one's score has no say in the object's shape.
MIN_SCORE_SHARE = 0.5
MAX_CANDIDATES = 1500


def merge_tiles(found: Sequence[Detections], windows: Sequence[Window]) -> Detections:
    """Each window's detections are in the image's pixels. The first window is the whole image."""
    tile = np.repeat(np.arange(len(found)), [len(each) for each in found])
    candidates = Detections.merge(found)
    order = (-candidates.confidence).argsort(kind="stable")[:MAX_CANDIDATES]
    candidates, tile = candidates[order], tile[order]
    view = np.array(windows, np.float32)[tile]
    xyxy = _within(candidates.xyxy, view)
    is_seam = np.abs(view - windows[0]) > 0.5
    is_cut = (is_seam & (np.abs(xyxy - view) < SEAM * np.tile(view[:, 2:] - view[:, :2], 2))).any(
        axis=1
    )

    boxes, firsts, is_whole, shares = [], [], [], []
    for class_id in np.unique(candidates.class_id):
        [rows] = np.nonzero(candidates.class_id == class_id)
        iou = _shared_iou(xyxy[rows], view[rows])
        for group in (rows[each] for each in _groups(iou, candidates.confidence[rows], tile[rows])):
            whole = group[~is_cut[group]]
            union = np.hstack([xyxy[group, :2].min(axis=0), xyxy[group, 2:].max(axis=0)])
            boxes.append(xyxy[whole.min()] if len(whole) else union)
            firsts.append(group[0])
            is_whole.append(len(whole) > 0)
            shares.append(1 if len(whole) or len(group) > 1 else LONE_CUT_SCORE)
    best = candidates[np.array(firsts, np.intp)]
    scores = best.confidence * np.array(shares, np.float32)
    objects = replace(best, xyxy=np.array(boxes, np.float32).reshape(-1, 4), confidence=scores)
    return objects[~_is_part(objects, ~np.array(is_whole, bool))]


def _is_part(objects: Detections, is_cut: Flags) -> Flags:
    """Whether each is a cut box inside a larger one that is surer, or of its class nearly as sure.

    A part of an object can look like another class.
    """
    cut, areas = objects[is_cut], area(objects.xyxy)
    is_inside = area(_within(cut.xyxy[:, None], objects.xyxy)) > PART * areas[is_cut, None]
    share = np.where(cut.class_id[:, None] == objects.class_id, LONE_CUT_SCORE, 1)
    is_above = (areas > areas[is_cut, None]) & (
        objects.confidence > share * cut.confidence[:, None]
    )
    is_part = np.zeros(len(objects), bool)
    is_part[is_cut] = (is_inside & is_above).any(axis=1)
    return is_part


def _shared_iou(xyxy: Floats, view: Floats) -> Floats:
    """[n, n]: the IoU of two boxes, once each is cut to the other's tile."""
    visible = area(_within(xyxy[:, None], view))
    overlap = area(_within(xyxy[:, None], xyxy))
    return np.asarray(overlap / np.maximum(visible + visible.T - overlap, 1e-6), np.float32)


def _groups(iou: Floats, scores: Floats, tile: Ints) -> list[list[int]]:
    """Grow a group from each best box that is left. A tile gives a group one box at most."""
    groups, is_free = [], np.ones(len(tile), bool)
    for first in range(len(tile)):
        if not is_free[first]:
            continue
        group, fit, may_join = [first], iou[first], is_free & (tile != tile[first])
        may_join &= scores >= MIN_SCORE_SHARE * scores[first]
        while (open_fit := fit * may_join).max() > SAME_IOU:
            group.append(best := int(open_fit.argmax()))
            fit, may_join = np.maximum(fit, iou[best]), may_join & (tile != tile[best])
        is_free[group] = False
        groups.append(group)
    return groups


def _within(xyxy: Floats, bounds: Floats) -> Floats:
    clipped: Floats = np.minimum(
        np.maximum(xyxy, bounds[..., [0, 1, 0, 1]]), bounds[..., [2, 3, 2, 3]]
    )
    return clipped
