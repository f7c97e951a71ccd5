"""Count the people of labelled clips, and compare the counts and the tracks with the truth."""

import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path

from lookonce_client.options import StreamQuery
from lookonce_client.results import Ways
from lookonce_loadtest.benchmarks.common import print_heading, print_row
from lookonce_loadtest.cameras.labelled import CLEARANCES, Clip, Ends
from lookonce_models.detector import Detector
from lookonce_models.findings import Findings
from lookonce_models.postprocess.boxes import corner, pairwise_iou
from lookonce_models.postprocess.detections import Detections
from lookonce_models.utils.arrays import Floats, Ints
from lookonce_models.video.following import at_rate, find_ahead
from lookonce_models.video.reading import Video
from lookonce_models.video.writing import VideoWriter
from lookonce_models.watching.scene import Scene

OURS, THEIRS = "lookonce", "trackers and LineZone"
# The clips are scored as one, so each one's ids get a range of their own.
IDS_A_CLIP = 100_000


@dataclass
class Score:
    """One counter's miscounts by clip, and each frame's true ids, its own ids and their IoU."""

    miscounts: Counter[str] = field(default_factory=Counter)
    frames: list[tuple[Ints, Ints, Floats]] = field(default_factory=list)


def compare(
    clips: Sequence[Clip], detector: Detector, fps: float, focus: str, one_line_each: bool
) -> None:
    has_peer = all(map(find_spec, ("trackers", "supervision")))
    if not has_peer:
        print(
            "For the peer, MOTA and IDF1: pip install supervision; pip install --no-deps trackers"
        )
    least, most = (
        sum(sum(clip.crossings(line, each).values()) for clip in clips for line in clip.lines)
        for each in CLEARANCES
    )
    names = [clip.path.stem for clip in clips]
    scores_tracks = has_peer and not one_line_each
    title = f"Miscounts in {least} to {most} crossings"
    print_heading([title, "Encoding", *names, "All", *["MOTA", "IDF1"] * scores_tracks])
    with tempfile.TemporaryDirectory() as folder:
        copies = [replace(clip, path=_encoded_again(clip.path, Path(folder))) for clip in clips]
        # The copies are also looked at half a look later.
        for encoding, version, delay in (("as given", clips, 0), ("another", copies, 0.5 / fps)):
            scores: dict[str, Score] = defaultdict(Score)
            for index, clip in enumerate(version):
                alone = [{name: ends} for name, ends in clip.lines.items()]
                for lines in alone if one_line_each else [clip.lines]:
                    query = StreamQuery.parse({"classes": "person", "lines": lines, "focus": focus})
                    looks = list(_looks(clip.path, detector, Scene(query), fps, delay))
                    _note(scores[OURS], clip, index, looks, *_ours(looks, query))
                    if has_peer:
                        _note(scores[THEIRS], clip, index, looks, *_theirs(looks, lines, fps))
            for counter, score in scores.items():
                miscounts = [score.miscounts[name] for name in names]
                tracking = _tracking_figures(score) if scores_tracks else ()
                print_row(counter, encoding, *miscounts, sum(miscounts), *tracking)


@dataclass(frozen=True)
class Look:
    number: int
    time: float
    findings: Findings


Counted = tuple[Mapping[str, Ways], list[Detections]]


def _looks(
    path: Path, detector: Detector, scene: Scene, fps: float, delay: float
) -> Iterator[Look]:
    with Video(path) as video:
        frames = at_rate((replace(each, time=each.time + delay) for each in video.frames()), fps)
        threads = detector.backend.concurrency
        for number, frame, _, findings in find_ahead(frames, detector.find, scene, threads):
            scene.observe(findings, frame.time)  # It chooses the part to look at next.
            yield Look(number, frame.time, findings)


def _ours(looks: Sequence[Look], query: StreamQuery) -> Counted:
    scene = Scene(query)
    tracked = [scene.observe(each.findings, each.time).detections for each in looks]
    return scene.lines, tracked


def _theirs(looks: Sequence[Look], lines: Mapping[str, Ends], fps: float) -> Counted:
    from lookonce_loadtest.peers import roboflow

    counter = roboflow.Counter(lines, looks[0].findings.size, fps)
    tracked = [counter.observe(each.findings) for each in looks]
    return counter.lines, tracked


def _note(
    score: Score,
    clip: Clip,
    index: int,
    looks: Sequence[Look],
    counts: Mapping[str, Ways],
    tracked: Sequence[Detections],
) -> None:
    score.miscounts[clip.path.stem] += clip.miscounts(counts)
    for look, found in zip(looks, tracked, strict=True):
        ids = found.class_id[:0] if found.track_id is None else found.track_id
        is_true, boxes = clip.frames == look.number, found.xyxy / corner(*look.findings.size)
        overlaps, first = pairwise_iou(clip.xyxy[is_true], boxes[ids >= 0]), index * IDS_A_CLIP
        score.frames.append((clip.ids[is_true] + first, ids[ids >= 0] + first, overlaps))


def _tracking_figures(score: Score) -> tuple[float, float]:
    from lookonce_loadtest.peers import roboflow

    return roboflow.mota_and_idf1(score.frames)


def _encoded_again(path: Path, folder: Path) -> Path:
    copy = folder / f"{path.stem}.mp4"
    with Video(path) as video, closing(VideoWriter(copy, video)) as writer:
        for frame in video.frames():
            writer.write(frame.pixels(), frame)
    return copy
