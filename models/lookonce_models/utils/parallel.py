"""Group the items of a long sequence, or take them from several at once."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from queue import Empty, Queue
from threading import Event
from typing import TypeVar

Item = TypeVar("Item")

SECONDS_TO_NOTICE = 0.1


def in_groups(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    """Lists of 1 to `size` items. Those read before an error still come."""
    group: list[Item] = []
    try:
        for item in items:
            group.append(item)
            if len(group) == size:
                yield group
                group = []
    except Exception:
        if group:
            yield group
        raise
    if group:
        yield group


def interleaved(
    sources: Sequence[Generator[Item, None, None]], stop: Event
) -> Generator[Item, None, None]:
    """Run each generator on a thread, and yield the items as they come.

    On the way out it sets `stop`, and waits for every generator to close.
    """
    if len(sources) == 1:
        yield from sources[0]
        return
    ready: Queue[Item] = Queue(1)  # In a longer queue, items would go stale.

    def drain(source: Generator[Item, None, None]) -> None:
        with closing(source):
            for item in source:
                ready.put(item)
                if stop.is_set():
                    return

    running = set()
    with ThreadPoolExecutor(len(sources)) as pool:
        try:
            for source in sources:
                running.add(pool.submit(drain, source))
            while running or not ready.empty():
                with suppress(Empty):
                    yield ready.get(timeout=SECONDS_TO_NOTICE)
                for finished in [each for each in running if each.done()]:
                    running.remove(finished)
                    finished.result()
        finally:
            stop.set()
            while not all(each.done() for each in running):
                with suppress(Empty):
                    ready.get(timeout=SECONDS_TO_NOTICE)
