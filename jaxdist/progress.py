"""Progress reporting, decoupled from its display."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

Item = TypeVar("Item")

progress_callback: ContextVar[Callable[[str, int, int | None], None] | None] = ContextVar(
    "progress_callback", default=None
)
"""Called with `stage`, `done_count` and `total`, which is None if unknown."""


def report_progress(
    items: Iterable[Item], stage: str, total: int | None, done_count: int = 0
) -> Iterator[Item]:
    """Yield `items`, calling `progress_callback` after each."""
    report = progress_callback.get() or (lambda *_: None)
    report(stage, done_count, total)
    for item in items:
        yield item
        done_count += 1
        report(stage, done_count, total)
    report(stage, done_count, done_count)


@contextmanager
def prefix_stages(prefix: str) -> Iterator[None]:
    """Within the block, each reported stage begins with `prefix`."""
    report = progress_callback.get() or (lambda *_: None)
    token = progress_callback.set(lambda stage, done, total: report(prefix + stage, done, total))
    try:
        yield
    finally:
        progress_callback.reset(token)
