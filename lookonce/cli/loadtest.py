"""lookonce loadtest"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, echo

from lookonce.cli.flags import ApiKey, AsJson, plot_file
from lookonce_loadtest.plan import Body, Plan

SWEEP_CLIENTS = (1, 2, 4, 8, 16, 32, 64)
SWEEP_SHARES = (0.2, 0.4, 0.6, 0.8, 1.0)


def loadtest(
    url: Annotated[str, Argument(help="The server, with a query if you like.")],
    images: Annotated[
        Path | None, Option(help="Images to send. Default: made-up 500-pixel JPEGs.", exists=True)
    ] = None,
    clients: Annotated[
        int | None, Option(help="Clients that each wait for their answer.", min=1, show_default="8")
    ] = None,
    rate: Annotated[
        float | None, Option(help="Send this many a second, answered or not.", min=0.1)
    ] = None,
    stream: Annotated[
        bool, Option("--stream", help="Use WebSockets, one for each client.")
    ] = False,
    body: Annotated[Body, Option(help="The form of an HTTP request.")] = Plan.body,
    seconds: Annotated[float, Option(help="How long to measure.", min=0.1)] = Plan.seconds,
    sweep: Annotated[
        Path | None,
        Option(
            help="Step the load up, and plot latency against throughput here.", callback=plot_file
        ),
    ] = None,
    api_key: ApiKey = None,
    as_json: AsJson = False,
) -> None:
    """Measure a running server's throughput and latency."""
    from lookonce_loadtest import image_files, reports
    from lookonce_loadtest.run import run_load

    plan = Plan(
        url,
        image_files.read_images(images) if images else image_files.synthetic_images(),
        clients=clients or (1 if rate else Plan.clients),
        rate=rate,
        stream=stream,
        body=body,
        seconds=seconds,
        api_key=api_key,
    )
    plans = [plan]
    if sweep:
        most = clients or SWEEP_CLIENTS[-1]
        counts = [*(count for count in SWEEP_CLIENTS if count < most), most]
        plans = [replace(plan, clients=count) for count in counts]
        if rate:
            plans = [replace(plan, rate=rate * share) for share in SWEEP_SHARES]
    summaries = [run_load(each) for each in plans]

    if as_json:
        echo("\n".join(summary.model_dump_json() for summary in summaries))
    else:
        reports.print_table(summaries)
    if sweep:
        reports.plot_sweep(summaries, sweep)
    if any(summary.errors or not summary.answered for summary in summaries):
        raise Exit(1)
