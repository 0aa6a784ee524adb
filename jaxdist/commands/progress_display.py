"""Show progress on standard error."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich import progress
from rich.console import Console

from jaxdist.progress import progress_callback

_LOG_PERIOD_SECONDS = 10
"""Between log lines, which replace the bar if standard error is no terminal."""


@contextmanager
def display_progress() -> Iterator[None]:
    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    display = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        console=console,
        transient=True,
        refresh_per_second=4,
        disable=not console.is_terminal,
    )
    next_log_time = time.monotonic() + _LOG_PERIOD_SECONDS

    def update_display(stage: str, completed: int, total: int | None) -> None:
        nonlocal next_log_time
        if not display.tasks or display.tasks[0].description != stage:
            for task_id in display.task_ids:
                display.remove_task(task_id)
            display.add_task(stage, total=total, completed=completed)
        task = display.tasks[0]
        display.update(task.id, completed=completed, total=total)
        if display.disable and task.time_remaining and time.monotonic() > next_log_time:
            next_log_time = time.monotonic() + _LOG_PERIOD_SECONDS
            remaining = timedelta(seconds=task.time_remaining)
            console.print(f"{stage}: {completed}/{total}, {remaining} left")

    token = progress_callback.set(update_display)
    try:
        with display:
            yield
    finally:
        progress_callback.reset(token)
