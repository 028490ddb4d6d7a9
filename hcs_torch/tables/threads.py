"""Work on tables, spread over Arrow's count of threads. Arrow and NumPy let go of the interpreter's lock."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import Any, TypeVar

import pyarrow as pa

SHARE_CELLS = 1 << 18  # fewer values are not worth a thread

Item = TypeVar("Item")
Result = TypeVar("Result")

_END = object()
_this = threading.local()


def threads() -> int:
    """How many threads there are for a job: one, inside a job that is already shared out."""
    return 1 if getattr(_this, "is_worker", False) else pa.cpu_count()


def parallel_map(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """``map``, side by side. Items are fetched in the background, and only as many ahead as there are threads.

    >>> list(parallel_map(abs, range(-3, 0)))
    [3, 2, 1]
    """
    items, count = iter(items), threads()
    first = list(islice(items, min(count, 2)))
    items = chain(first, items)
    if len(first) < 2:
        yield from map(work, items)
        return

    def step(fetched: Future[Any]) -> Any:
        _this.is_worker = True
        return _END if (item := fetched.result()) is _END else work(item)

    with ThreadPoolExecutor(1) as fetcher, ThreadPoolExecutor(count) as pool:
        queue: deque[Future[Any]] = deque()
        while True:
            while len(queue) <= count:
                queue.append(pool.submit(step, fetcher.submit(next, items, _END)))
            if (result := queue.popleft().result()) is _END:
                return
            yield result


def parallel_map_batched(work: Callable[[Item], Result], items: list[Item], cells: int) -> list[Result]:
    """``map`` for many small ``items`` that hold so many ``cells`` in all: a thread takes a run of them."""
    size = -(-len(items) // max(min(threads(), cells // SHARE_CELLS), 1)) or 1
    shares = (items[start : start + size] for start in range(0, len(items), size))
    return [*chain.from_iterable(parallel_map(lambda share: [*map(work, share)], shares))]
