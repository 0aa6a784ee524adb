"""Overlap the production of items with their consumption."""

import multiprocessing
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from typing import Any, TypeVar

Item = TypeVar("Item")


def prefetch_items(items: Iterable[Item], buffer_size: int = 4) -> Generator[Item, None, None]:
    """Yield `items`, up to `buffer_size` ahead on another thread. Exceptions keep their order."""
    source = iter(items)
    sentinel: Any = object()
    executor = ThreadPoolExecutor(1)
    try:
        pending = deque(executor.submit(next, source, sentinel) for _ in range(buffer_size))
        while (item := pending.popleft().result()) is not sentinel:
            pending.append(executor.submit(next, source, sentinel))
            yield item
    finally:
        executor.shutdown(cancel_futures=True)


def map_parallel(
    worker_count: int, function: Callable[[Any], Item], arguments: Iterable[Any]
) -> Generator[Item, None, None]:
    """Map `function` in order, in `worker_count` processes, or on one thread if that is 0.

    The processes are forked to share the data that `function` reads, so it must not use JAX.
    """
    if not worker_count:
        yield from prefetch_items(map(function, arguments))
        return
    context = multiprocessing.get_context("fork")
    pool = ProcessPoolExecutor(worker_count, context, _worker_functions.append, (function,))
    pending: deque[Future[Item]] = deque()
    try:
        for argument in arguments:
            pending.append(pool.submit(_call_worker_function, argument))
            if len(pending) > 2 * worker_count:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
    finally:
        pool.shutdown(cancel_futures=True)


_worker_functions: list[Callable[[Any], Any]] = []


def _call_worker_function(argument: Any) -> Any:
    return _worker_functions[-1](argument)
