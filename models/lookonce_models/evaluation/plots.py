"""Precision-recall curves as an image."""

from pathlib import Path

from matplotlib.figure import Figure

from lookonce_models.evaluation.scores import Report
from lookonce_models.utils.files import replacing

COLUMNS = 5


def plot_curves(report: Report, path: Path) -> None:
    columns = min(COLUMNS, len(report.curves))
    rows = -(-len(report.curves) // columns)
    figure = Figure((2.6 * columns + 0.5, 2.4 * rows + 0.5), layout="constrained")
    for number, (label, curve) in enumerate(report.curves.items(), start=1):
        axes = figure.add_subplot(rows, columns, number, xlim=(0, 100), ylim=(0, 101))
        axes.plot(curve)
        axes.set_title(f"{label}: AP {report.ap[label]:.1f}", parse_math=False)
    figure.supxlabel("recall, %")
    figure.supylabel("precision, %")
    with replacing(path) as draft:
        figure.savefig(draft)
