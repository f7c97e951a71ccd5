"""lookonce benchmark"""

from enum import StrEnum, auto
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from lookonce.cli.flags import Model, OnDevice, plot_file
from lookonce_models import embedded
from lookonce_models.errors import OptionError

Images = Annotated[Path, Option(help="A folder of photos about 500 pixels wide.", exists=True)]
Seconds = Annotated[float, Option(help="How long to measure each figure.", min=0.1)]
Rounds = Annotated[int, Option(help="How many times to measure each figure, in turns.", min=1)]


class PeerModel(StrEnum):
    yolox = auto()
    fp32 = auto()
    int8 = auto()
    free = auto()


app = Typer(help="Measure this machine. Figures are images a second.", no_args_is_help=True)


@app.command()
def peers(
    images: Images,
    yolox: Annotated[
        Path | None, Option(help="YOLOX-nano's ONNX file, for the peers to serve.", exists=True)
    ] = None,
    data: Annotated[
        Path | None, Option(help="Labelled images, to score YOLOX and our model on.", exists=True)
    ] = None,
    peer_models: Annotated[
        list[PeerModel] | None,
        Option("--peers-serve", help="What the peers serve. Default: each in turn."),
    ] = None,
    yolo: Annotated[
        Path | None,
        Option(help="A YOLO's ONNX file, for both sides to serve instead.", exists=True),
    ] = None,
    optimized: Annotated[
        Path | None, Option(help="What `optimize` made of --yolo. The peer gets int8.", exists=True)
    ] = None,
    seconds: Seconds = 2,
    rounds: Rounds = 3,
) -> None:
    """Compare with LitServe, mosec and plain FastAPI."""
    from lookonce_loadtest.benchmarks import yolo_peers
    from lookonce_loadtest.benchmarks.peers import compare, compare_accuracy

    if (optimized and not yolo) or (yolo and (yolox or data or peer_models)):
        raise OptionError(
            "--optimized needs --yolo, which takes no --yolox, --data or --peers-serve"
        )
    if yolo:
        yolo_peers.compare(images, seconds, rounds, yolo, optimized)
        return
    if not yolox and (data or PeerModel.yolox in (peer_models or ())):
        raise OptionError("--data and --peers-serve yolox need --yolox, the model's ONNX file")
    peer_models = peer_models or [each for each in PeerModel if yolox or each != PeerModel.yolox]
    compare(images, seconds, rounds, peer_models, yolox)
    if yolox and data:
        compare_accuracy(data, yolox)


@app.command()
def interfaces(images: Images, seconds: Seconds = 2, rounds: Rounds = 3) -> None:
    """Time every way in: bodies, protocols, streams, `Detector` and the command line."""
    from lookonce_loadtest.benchmarks.interfaces import compare

    compare(images, seconds, rounds)


@app.command()
def models(
    names: Annotated[
        list[str], Argument(help="Models, as for `serve`. Unnamed classes are COCO's.")
    ],
    data: Annotated[Path, Option(help="Labelled images, to score and time them on.", exists=True)],
    plot: Annotated[
        Path | None, Option(help="Plot accuracy against speed to this image.", callback=plot_file)
    ] = None,
    seconds: Seconds = 2,
    rounds: Rounds = 3,
) -> None:
    """Compare models by their mAP and their speed."""
    from lookonce_loadtest.benchmarks.models import compare

    compare(names, data, seconds, rounds, plot)


@app.command()
def cameras(images: Images, seconds: Seconds = 10) -> None:
    """Find how many 720p cameras it holds, beside a plain OpenCV loop. Needs mediamtx."""
    from lookonce_loadtest.benchmarks.cameras import compare

    compare(images, seconds)


@app.command()
def counting(
    clips: Annotated[
        Path,
        Option(help="Videos, each with its MOTChallenge .txt.", exists=True, file_okay=False),
    ],
    model: Model = embedded.NAME,
    level_lines: Annotated[
        list[str] | None, Option(help="A clip that also gets lines from left to right.")
    ] = None,
    fps: Annotated[float, Option(help="Frames to look at each second.", min=0.01)] = 5,
    one_line_each: Annotated[
        bool, Option("--one-line-each", help="Watch each clip once for each of its lines.")
    ] = False,
    focus: Annotated[str, Option(help="As for `detect`.", show_default=False)] = "",
) -> None:
    """Count the people in labelled clips, beside Roboflow's trackers and LineZone."""
    from lookonce_loadtest.benchmarks.counting import compare
    from lookonce_loadtest.cameras.labelled import clips_in
    from lookonce_models.detector import Detector

    compare(clips_in(clips, level_lines or []), Detector(model), fps, focus, one_line_each)


@app.command()
def store(
    images: Images,
    days: Annotated[int, Option(help="Days of events. A year takes 11 GB.", min=2, max=1000)] = 365,
    seconds: Seconds = 3,
) -> None:
    """Time the reports on 20 busy cameras, and MQTT. Needs mosquitto."""
    from lookonce_loadtest.benchmarks.store import compare

    compare(images, days, seconds)


@app.command()
def network(
    images: Images,
    name: Annotated[str, Argument(help="A network, as for `train`.")] = "yolov1",
    device: OnDevice = "auto",
) -> None:
    """Time a network alone, by precision and batch size, beside PyTorch."""
    from lookonce_exporter.timing import BATCHES, time_network
    from lookonce_loadtest.benchmarks.common import print_heading, print_row
    from lookonce_models.datasets import photos_in

    print_heading([f"{name}, ms an image", *(f"Batch of {batch}" for batch in BATCHES)])
    for title, milliseconds in time_network(name, photos_in(images), device):
        print_row(title, *milliseconds)


@app.command()
def gpu(images: Images, device: OnDevice = "cuda", seconds: Seconds = 10) -> None:
    """Check a GPU's results against the CPU's, look for stalls, and time it over HTTP."""
    from lookonce_loadtest.benchmarks.gpu import verify

    if not verify(images, device, seconds):
        raise Exit(1)
