"""Set each model's accuracy beside its speed."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from lookonce_loadtest.benchmarks import common
from lookonce_models.datasets import FOR_TESTING, read_dataset
from lookonce_models.detector import Detector
from lookonce_models.evaluation.runner import evaluate
from lookonce_models.labels import COCO


def compare(
    models: Sequence[str], data: Path, seconds: float, rounds: int, plot: Path | None
) -> None:
    dataset = read_dataset(data, FOR_TESTING)
    photos = [sample.path.read_bytes() for sample in dataset.samples]
    # A file that names its own classes ignores `labels`.
    detectors = {Path(model).stem: Detector(model, labels=COCO) for model in models}
    measures = {
        name: partial(common.rate_of, each.detect_many, seconds, photos)
        for name, each in detectors.items()
    }
    # Scoring comes first, so that OpenVINO has compiled every shape before it is timed.
    scores = {name: evaluate(each, dataset).map for name, each in detectors.items()}
    rates = common.take_turns(measures, rounds)

    common.print_heading(["Model", f"mAP on {len(photos)} images", "Images a second"])
    for name in detectors:
        common.print_row(name, scores[name], rates[name])
    if plot:
        _plot(scores, rates, plot)


def _plot(scores: Mapping[str, float], rates: Mapping[str, common.Figure], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((6.4, 4), layout="constrained")
    axes = figure.add_subplot(xlabel="images a second", ylabel="mAP, %", xscale="log")
    for name, rate in rates.items():
        axes.errorbar(rate.mean, scores[name], xerr=rate.spread, marker="o")
        axes.annotate(
            name,
            (rate.mean, scores[name]),
            (0, 6),
            textcoords="offset points",
            ha="center",
            parse_math=False,
        )
    axes.margins(0.15)
    axes.xaxis.set_major_formatter("{x:g}")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)
