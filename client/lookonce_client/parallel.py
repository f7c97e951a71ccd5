"""Work through a long sequence on threads."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Answer = TypeVar("Answer")


def in_order(
    work: Callable[[Item], Answer], items: Iterable[Item], threads: int
) -> Iterator[Answer]:
    """Map `work` over `items` on threads. Unlike `Executor.map`, read only a little ahead."""
    pending: deque[Future[Answer]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        source = iter(items)
        while True:
            try:
                pending.append(pool.submit(work, next(source)))
            except Exception as stop:  # Items read before the end, or an error, still count.
                yield from (future.result() for future in pending)
                if isinstance(stop, StopIteration):
                    return
                raise
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
