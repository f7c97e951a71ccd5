"""Run one load test."""

import asyncio
import sys
from dataclasses import replace
from time import perf_counter
from urllib.parse import SplitResult, urlsplit

from tqdm import tqdm

from lookonce_loadtest.plan import Plan
from lookonce_loadtest.reports import Recorder, Summary
from lookonce_loadtest.rest import Connection, RestLoad
from lookonce_loadtest.stream import StreamLoad
from lookonce_models.errors import OptionError, UnavailableError

if sys.platform == "win32":
    from asyncio import run
else:
    from uvloop import run


def run_load(plan: Plan) -> Summary:
    """Send the plan's load, and sum up the answers.

    A URL without a path gets lookonce's own for the plan. A `ws://` URL is always a stream.
    """
    url = urlsplit(plan.url if "://" in plan.url else f"http://{plan.url}")
    if url.scheme not in ("http", "https", "ws", "wss") or not url.hostname:
        raise OptionError(f"expected a URL such as http://127.0.0.1:8000; got {plan.url}")
    plan = replace(plan, stream=plan.stream or url.scheme.startswith("ws"))
    if plan.stream and plan.body != "raw":
        raise OptionError(f"a stream's frames are always raw; got the body {plan.body}")
    path = url.path.rstrip("/") or _usual_path(plan)
    return run(_drive(plan, url._replace(scheme=url.scheme.replace("ws", "http"), path=path)))


def _usual_path(plan: Plan) -> str:
    if plan.stream:
        return "/stream"
    return "/v2/models/default/infer" if plan.body == "v2" else "/detect"


async def _drive(plan: Plan, url: SplitResult) -> Summary:
    try:
        (await asyncio.wait_for(Connection.open(url), plan.timeout)).close()
    except (OSError, ValueError) as error:
        raise UnavailableError(f"cannot reach {url.netloc}: {str(error) or 'timed out'}") from None

    recorder = Recorder(plan)
    progress = asyncio.create_task(_show_progress(recorder))
    if plan.stream:
        url = url._replace(scheme=url.scheme.replace("http", "ws"))
        await asyncio.gather(
            *(StreamLoad(plan, url, recorder, each).run() for each in range(plan.clients))
        )
    else:
        await RestLoad(plan, url, recorder).run()
    progress.cancel()
    return recorder.summary()


async def _show_progress(recorder: Recorder) -> None:
    layout = "{bar} {n:.0f}/{total:.0f} s{postfix}"
    with tqdm(
        total=recorder.closes - recorder.began, bar_format=layout, leave=False, disable=None
    ) as bar:
        while True:
            await asyncio.sleep(0.5)
            now = min(perf_counter(), recorder.closes)
            bar.n = now - recorder.began
            rate = recorder.in_time / (now - recorder.opens) if now > recorder.opens else None
            bar.set_postfix_str("warming up" if rate is None else f"{rate:.0f} images/s")
