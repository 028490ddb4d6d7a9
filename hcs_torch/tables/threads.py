"""Work on tables, spread over Arrow's count of threads. Arrow and NumPy let go of the interpreter's lock."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from itertools import chain, islice, repeat, takewhile
from typing import TypeVar

import pyarrow as pa

SHARE_CELLS = 1 << 18  # fewer values are not worth a thread

Item = TypeVar("Item")
Result = TypeVar("Result")

_this = threading.local()


def threads() -> int:
    """How many threads there are for a job: one, inside a job that is already shared out."""
    return 1 if getattr(_this, "is_worker", False) else pa.cpu_count()


def bounded_map(pool: Executor, work: Callable[[Item], Result], items: Iterable[Item], ahead: int) -> Iterator[Result]:
    """``pool.map`` with at most ``ahead`` results waiting, so that memory stays flat."""
    waiting: deque[Future[Result]] = deque()
    for item in items:
        waiting.append(pool.submit(work, item))
        if len(waiting) > ahead:
            yield waiting.popleft().result()
    while waiting:
        yield waiting.popleft().result()


def streamed_map(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """``map`` on all threads. The next item is fetched in the background, as that may mean reading a file.

    >>> list(streamed_map(abs, range(-3, 0)))
    [3, 2, 1]
    """
    items, count = iter(items), threads()
    first = list(islice(items, min(count, 2)))
    items = chain(first, items)
    if len(first) < 2:
        yield from map(work, items)
        return
    with ThreadPoolExecutor(1) as fetcher, ThreadPoolExecutor(count, initializer=_mark_worker) as pool:
        fetched = bounded_map(fetcher, lambda rest: list(islice(rest, 1)), repeat(items), ahead=1)
        yield from bounded_map(pool, work, chain.from_iterable(takewhile(bool, fetched)), ahead=count)


def _mark_worker() -> None:
    _this.is_worker = True


def parallel_map_batched(work: Callable[[Item], Result], items: list[Item], cells: int) -> list[Result]:
    """``map`` for many small ``items`` that hold so many ``cells`` in all: a thread takes a run of them."""
    size = -(-len(items) // max(min(threads(), cells // SHARE_CELLS), 1)) or 1
    shares = (items[start : start + size] for start in range(0, len(items), size))
    return [*chain.from_iterable(streamed_map(lambda share: [*map(work, share)], shares))]
