"""A user's YOLO in lookonce, beside the same file in mosec and in Ultralytics' own library."""

import os
import tempfile
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import cv2
import httpx
import numpy as np
import yaml

from lookonce_client.parallel import in_order
from lookonce_exporter.files import with_card
from lookonce_loadtest import servers
from lookonce_loadtest.benchmarks import common
from lookonce_loadtest.benchmarks.peers import Comparison
from lookonce_loadtest.peers import openvino_forms
from lookonce_loadtest.plan import Plan
from lookonce_models.backends.backend import usable_cores
from lookonce_models.detector import Detector
from lookonce_models.labels import COCO
from lookonce_models.loading import graphs
from lookonce_models.loading.identify import Hints, identify
from lookonce_models.loading.loader import open_network

HINTS = Hints(labels=COCO)
SIZES = (common.SMALL, common.FULL_HD)

Answer = Callable[[Iterable[bytes]], Iterable[object]]


def compare(images: Path, seconds: float, rounds: int, yolo: Path, optimized: Path | None) -> None:
    """`optimized` is what `lookonce optimize` made of `yolo`."""
    every_size = common.photos_by_size(images)
    comparison = Comparison({name: every_size[name] for name in SIZES}, seconds, rounds)
    with tempfile.TemporaryDirectory() as name:
        folder, card, photos = Path(name), identify(yolo, HINTS), every_size[common.SMALL]
        forms = {"OpenVINO": openvino_forms.write(yolo, card, folder / "float/model.xml")}
        ours: dict[str, list[object]] = {
            "lookonce": [yolo],
            "lookonce, ONNX Runtime only": [yolo, "--device", "cpu"],
        }
        theirs: dict[str, list[object]] = {"mosec, ONNX Runtime": [yolo]}
        if optimized:
            forms["OpenVINO int8"] = openvino_forms.write(
                yolo, card, folder / "int8/model.xml", photos
            )
            ours["lookonce, after `optimize`"] = [optimized]
        theirs |= {f"mosec, {title}": [yolo, "--openvino", form] for title, form in forms.items()}
        if optimized and (size := identify(optimized).width) != card.width:
            # Only the rewritten graph runs at another size. The peer still pads to a square.
            network, small = open_network(yolo, Hints(size, labels=COCO)), folder / "small.onnx"
            small.write_bytes(with_card(graphs.read(network.source), network.card))
            form = openvino_forms.write(small, network.card, folder / "small/model.xml", photos)
            theirs[f"mosec, OpenVINO int8, our graph at {size}"] = [small, "--openvino", form]
        _over_http(comparison, ours, theirs)
        if find_spec("ultralytics") and card.head in ("yolov8", "yolov10"):
            _in_process(comparison, yolo, optimized, forms)


def _over_http(
    comparison: Comparison, ours: Mapping[str, list[object]], theirs: Mapping[str, list[object]]
) -> None:
    mosec = partial(servers.running, "lookonce_loadtest.peers.with_mosec", ready="/")
    starts = {
        name: servers.lookonce("--labels", "coco", "--model", *flags)
        for name, flags in ours.items()
    } | {
        name: mosec("--workers", usable_cores(), "--model", *flags)
        for name, flags in theirs.items()
    }
    with ExitStack() as stack:
        running = [comparison.enter(stack, name, start, "raw") for name, start in starts.items()]
        for each in running[: len(ours)]:
            each.take_turn(partial(_send_every_shape, photos=comparison.photos))
        _print("Over HTTP", comparison.throughputs(running))


def _send_every_shape(plan: Plan, photos: Mapping[str, tuple[bytes, ...]]) -> float:
    """OpenVINO compiles for a shape when it first comes, alone and under load."""
    images = [image for each in photos.values() for image in each]
    with httpx.Client(trust_env=False, timeout=plan.timeout) as client:

        def send(image: bytes) -> object:
            return client.post(f"{plan.url}/detect", content=image).raise_for_status()

        alone = [send(image) for image in images]
        return len([*alone, *in_order(send, images * 2, plan.clients)])


def _in_process(
    comparison: Comparison, yolo: Path, optimized: Path | None, forms: Mapping[str, Path]
) -> None:
    os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0", YOLO_VERBOSE="0")
    from ultralytics import YOLO

    def predicting(path: Path) -> Answer:
        predict = YOLO(path, task="detect").predict
        return partial(map, lambda data: predict(cv2.imdecode(np.frombuffer(data, np.uint8), 1)))

    detector = Detector(yolo)
    answers: dict[str, Answer] = {
        "`Detector.detect`": partial(map, detector.detect),
        "`Detector.detect_many`": detector.detect_many,
    }
    if optimized:
        answers["`Detector.detect`, after `optimize`"] = partial(map, Detector(optimized).detect)
    answers["Ultralytics' `predict`, ONNX Runtime"] = predicting(yolo)
    metadata = {each.key: each.value for each in graphs.read(yolo).metadata_props}
    for title, form in forms.items():
        # It knows the format by the folder's name.
        folder = form.parent.rename(f"{form.parent}_openvino_model")
        (folder / "metadata.yaml").write_text(yaml.safe_dump(metadata))
        answers[f"Ultralytics' `predict`, {title}"] = predicting(folder)
    columns = []
    for photos in comparison.photos.values():
        for answer in answers.values():
            list(answer(photos))
        rate = partial(common.rate_of, seconds=comparison.seconds, items=photos)
        turns = {name: partial(rate, answer) for name, answer in answers.items()}
        columns.append(common.take_turns(turns, comparison.rounds))
    _print("In one process", columns)


def _print(title: str, columns: list[dict[str, common.Figure]]) -> None:
    common.print_heading([title, *SIZES])
    for name in columns[0]:
        common.print_row(name, *(each[name] for each in columns))
