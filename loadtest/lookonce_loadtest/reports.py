"""Show the results of load tests."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from rich.console import Console
from rich.table import Column, Table

from lookonce_loadtest.recorder import Summary


def print_table(summaries: Sequence[Summary]) -> None:
    """Print a table with one column for each level of load."""
    columns = [_figures(summary) for summary in summaries]
    table = Table("", *(Column(_title(summary), justify="right") for summary in summaries))
    for name in dict.fromkeys(name for column in columns for name in column):
        table.add_row(name, *(column.get(name, "") for column in columns))
    Console(markup=False, emoji=False).print(table)


def plot_sweep(summaries: Sequence[Summary], path: Path) -> None:
    """Plot latency against throughput."""
    from matplotlib.figure import Figure

    answered = [summary for summary in summaries if summary.answered]
    figure = Figure(layout="constrained")
    axes = figure.add_subplot(xlabel="images a second", ylabel="latency, ms", yscale="log")
    throughputs = [summary.throughput for summary in answered]
    for name in ("p50", "p95", "p99"):
        axes.plot(throughputs, [each.latency_ms[name] for each in answered], marker=".", label=name)
    for summary in answered:
        axes.annotate(_title(summary), (summary.throughput, summary.latency_ms["p50"]), fontsize=8)
    axes.set_xlim(left=0)
    axes.legend()
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)


def _title(summary: Summary) -> str:
    if summary.rate:
        return f"{summary.rate:g} a second"
    return f"{summary.clients} client" + "s" * (summary.clients != 1)


def _figures(summary: Summary) -> Mapping[str, str]:
    sizes = summary.batch_sizes
    # Each image reports its batch's size, so a batch of four is reported four times.
    mean_batch = summary.answered / (sum(count / size for size, count in sizes.items()) or 1)
    return {
        "images a second": f"{summary.throughput:.1f}",
        **{f"latency {name}, ms": f"{ms:.1f}" for name, ms in summary.latency_ms.items()},
        **{f"server {stage}, ms": f"{ms:.1f}" for stage, ms in summary.stages_ms.items()},
        **({"batch size, mean / most": f"{mean_batch:.1f} / {max(sizes)}"} if sizes else {}),
        "answered": str(summary.answered),
        "refused": str(summary.refused),
        "dropped frames": str(summary.dropped),
        **{f"failed: {cause}": str(count) for cause, count in summary.errors.items()},
    }
