"""lookonce optimize"""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, echo

from lookonce.cli.flags import Labels, OfFamily, Size, refuse_to_overwrite
from lookonce_models.labels import read_labels
from lookonce_server.settings import MODEL

if TYPE_CHECKING:
    from lookonce_exporter.optimising import Trial

PLOT_COLUMNS, PLOT_ROWS = 60, 10


def optimize(
    model: Annotated[str, Argument(help=MODEL)],
    images: Annotated[
        Path, Option(help="A folder of about 200 photos, like those that it will see.", exists=True)
    ],
    out: Annotated[Path, Option(help="The ONNX file to write.", dir_okay=False)],
    data: Annotated[
        Path | None, Option(help="Labelled images, to measure the loss in mAP.", exists=True)
    ] = None,
    max_loss: Annotated[float, Option(help="The most points that it may lose.", min=0)] = 2,
    size: Size = None,
    family: OfFamily = None,
    labels: Labels = None,
) -> None:
    """Write the fastest form of a model, for this machine's CPU, that is accurate enough."""
    from lookonce_exporter.optimising import Search
    from lookonce_models.datasets import FOR_TESTING, photos_in, read_dataset
    from lookonce_models.loading.identify import Hints
    from lookonce_models.loading.loader import find_network

    refuse_to_overwrite(model, out)
    # A folder that cannot be written to must show now, and not after minutes of search.
    out.parent.mkdir(parents=True, exist_ok=True)
    TemporaryFile(dir=out.parent).close()
    dataset = read_dataset(data, FOR_TESTING) if data else None
    network = find_network(model, Hints(size, family, read_labels(labels)))
    search = Search(network, photos_in(images), dataset, max_loss)
    for trial in search.run():
        echo(f"Tried {_form(trial)}: {trial.milliseconds:.1f} ms, {trial.loss:.1f} lost", err=True)
    search.write(out)
    lower = search.lower_thresholds()

    original, best = search.trials[0], search.best
    trials = sorted(search.trials, key=lambda each: -each.milliseconds)
    marks = {id(original): "o", id(best): "*"}
    echo(f"\n  {'Form':<44}{'ms':>7}{'Speed-up':>10}{'mAP' if data else 'AP':>7}{'Loss':>7}")
    for each in trials:
        speed_up = original.milliseconds / each.milliseconds
        echo(
            f"{marks.get(id(each), ' ')} {_form(each):<44}{each.milliseconds:7.1f}"
            f"{speed_up:9.2f}×{each.accuracy:7.1f}{each.loss:7.1f}"
        )
    echo(f"\n{_plot(trials, marks)}\n")
    against = "their labels" if data else "the original's own detections, which is not real mAP"
    echo(f"The loss is for {len(search.checked.samples)} photos, against {against}.")
    echo("Times are for one core, without reading the image. o is the original, and * was chosen.")
    if best.network.card.width != original.network.card.width:
        echo("A smaller size holds only for photos like these: it misses small objects first.")
    if lower:
        changes = ", or ".join(f"{old} to {new:.2f}" for old, new in lower.items())
        echo(f"Its scores are lower. For as many boxes, lower a confidence of {changes}.")
    echo(f"Wrote {out}: {_form(best)}. To serve it:")
    echo(f"  lookonce serve --model {out} --device {best.device}")


def _form(trial: "Trial") -> str:
    card = trial.network.card
    runtime = "OpenVINO" if trial.device == "openvino" else "ONNX Runtime"
    spared = f", {trial.share_in_float:.0%} in float" if trial.share_in_float else ""
    return f"{card.width}×{card.height}, {card.precision}{spared}, {runtime}"


def _plot(trials: Sequence["Trial"], marks: dict[int, str]) -> str:
    """Accuracy against speed, in text."""
    rates, scores = (
        [1000 / each.milliseconds for each in trials],
        [each.accuracy for each in trials],
    )
    top, bottom = max(scores), min(*scores, max(scores) - 1)
    grid = [[" "] * (PLOT_COLUMNS + 1) for _ in range(PLOT_ROWS + 1)]
    for each, rate in sorted(
        zip(trials, rates, strict=True), key=lambda pair: id(pair[0]) in marks
    ):
        row = round(PLOT_ROWS * (top - each.accuracy) / (top - bottom))
        grid[row][round(PLOT_COLUMNS * rate / max(rates))] = marks.get(id(each), "+")
    lines = [
        f"{top - (top - bottom) * row / PLOT_ROWS:6.1f} |{''.join(cells)}".rstrip()
        for row, cells in enumerate(grid)
    ]
    scale = f"{'0':>9}{'images a second':^{PLOT_COLUMNS - 4}}{max(rates):4.0f}"
    return "\n".join([*lines, f"{'+':>8}{'-' * (PLOT_COLUMNS + 1)}", scale])
