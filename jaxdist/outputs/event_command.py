"""Run the program of `--on-event` for each event that has ended."""

import atexit
import json
import logging
import os
import shlex
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from collections import deque
from contextlib import suppress
from typing import Any

from jaxdist.errors import JaxdistError, translate_errors
from jaxdist.io.atomic import write_bytes
from jaxdist.outputs.events import EventWriter, get_event_records
from jaxdist.outputs.frame_result import FrameResult
from jaxdist.outputs.writer import JobContext
from jaxdist.video.addresses import redact_address

_MAX_PROCESS_COUNT, _MAX_PENDING_COUNT = 8, 100
_TIMEOUT_SECONDS = 60.0
_OVERLAP_SECONDS = 1.0
"""A process that has run for this long no longer delays the next, so quick ones run in order."""
_FINAL_WAIT_SECONDS, _POLL_SECONDS = 10.0, 0.01
_logger = logging.getLogger("jaxdist")


def parse_command(command: str) -> list[str]:
    """Split `command` as a shell would, but expand nothing. Its program must exist."""
    try:
        if not isinstance(command, str):
            raise ValueError(f"it is a {type(command).__name__}")
        program, *arguments = shlex.split(
            command.replace("\\", "\\\\") if os.name == "nt" else command
        ) or [""]
    except ValueError as error:
        raise JaxdistError(f"on_event must be the text of a command ({error})") from None
    if not (path := shutil.which(program)):
        raise JaxdistError(f"on_event: {redact_address(program)!r} is not an executable program")
    return [path, *arguments]


class ProcessPool:
    """The running commands. One pool serves all jobs, so that no file waits for another's."""

    def __init__(self) -> None:
        self._start_times: dict[subprocess.Popen, float] = {}
        self._last_start_time = 0.0

    def is_busy(self) -> bool:
        """Whether a recently started process is still running."""
        start_times = self._start_times.copy().values()
        return any(time.monotonic() - start < _OVERLAP_SECONDS for start in start_times)

    def can_start(self) -> bool:
        return len(self._start_times) < _MAX_PROCESS_COUNT and not self.is_busy()

    def is_stalled(self) -> bool:
        """Whether the pool is full, and has been for too long to wait for."""
        is_full = len(self._start_times) >= _MAX_PROCESS_COUNT
        return is_full and time.monotonic() - self._last_start_time > _FINAL_WAIT_SECONDS

    def start_process(self, arguments: list[str], content: bytes, label: str) -> None:
        try:
            with tempfile.TemporaryFile() as stdin:  # Writing to a pipe could block.
                stdin.write(content)
                stdin.seek(0)
                process = subprocess.Popen(arguments, stdin=stdin, start_new_session=True)
        except OSError as error:
            _logger.warning(f"{label} could not be started ({error.strerror})")
            return
        self._start_times[process] = self._last_start_time = time.monotonic()
        threading.Thread(target=self._supervise, args=[process, label], daemon=True).start()

    def close(self) -> None:
        deadline = self._last_start_time + _FINAL_WAIT_SECONDS
        try:
            while self._start_times and time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS)
        finally:
            for process in self._start_times.copy():
                _logger.warning("--on-event was still running at exit, and was killed")
                _kill_process_group(process)

    def _supervise(self, process: subprocess.Popen, label: str) -> None:
        try:
            if status := process.wait(_TIMEOUT_SECONDS):
                _logger.warning(f"{label} ended with status {status}")
        except subprocess.TimeoutExpired:
            _logger.warning(f"{label} was killed after {_TIMEOUT_SECONDS:g} s")
            _kill_process_group(process)
            process.wait()
        finally:
            del self._start_times[process]


def _kill_process_group(process: subprocess.Popen) -> None:
    with suppress(OSError):
        if os.name == "nt":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL)


_pool = ProcessPool()
atexit.register(_pool.close)


class EventCommandWriter(EventWriter):
    """Writes the table of events, then starts the command for each new row that is complete.

    The command is no `--save` value of its own, because those are part of a job's identity.
    The count of started commands is stored before each start, so no event is sent twice.
    """

    def __init__(self, context: JobContext) -> None:
        super().__init__(context)
        self._count_path, command = context.work_path / "on_event_count", context.config.on_event
        self._arguments = parse_command(command) if command else []
        self._pending: deque[dict[str, Any]] = deque()
        self._started_count = self._complete_count = 0
        self._is_final = False
        with translate_errors(self._count_path, "cannot be used", OSError, ValueError):
            if not command:
                self._count_path.unlink(missing_ok=True)
            elif self._count_path.exists():
                self._started_count = self._complete_count = int(self._count_path.read_bytes())
            elif context.source.info.is_live:  # Earlier runs had no command.
                self._complete_count = len(context.journal.get_events())
                self._store_started_count(self._complete_count)

    def write_frame(self, result: FrameResult) -> None:
        super().write_frame(result)
        self._start_next_command()

    def write_summary(self, *, final: bool) -> None:
        super().write_summary(final=final)
        if self._arguments:
            journal, self._is_final = self.context.journal, final
            settled_time = journal.get_settled_time()
            events = journal.get_events(self._complete_count)
            self._complete_count += sum(final or event.end < settled_time for event in events)
            self._start_next_command()

    def close(self) -> None:
        super().close()
        while self._is_final and (self._unsent_count or _pool.is_busy()) and not _pool.is_stalled():
            self._start_next_command()
            time.sleep(_POLL_SECONDS)
        if self._is_final and self._unsent_count:
            _logger.warning(
                f"{self.context.source.info.name}: --on-event was not run for the last "
                f"{self._unsent_count} events, because {_MAX_PROCESS_COUNT} earlier runs of it "
                "have not ended"
            )

    @property
    def _unsent_count(self) -> int:
        return self._complete_count - self._started_count

    def _start_next_command(self) -> None:
        if not self._unsent_count or not _pool.can_start():
            return
        context, name = self.context, self.context.source.info.name
        if not self._pending:
            records = get_event_records(context, self._started_count)
            self._pending.extend(records[: min(self._unsent_count, _MAX_PENDING_COUNT)])
        record = {"input": name, "output": str(context.directory.path.absolute())}
        record |= self._pending.popleft()
        self._store_started_count(self._started_count + 1)
        label = f"{name}: --on-event for event {self._started_count}"
        _pool.start_process(self._arguments, f"{json.dumps(record)}\n".encode(), label)

    def _store_started_count(self, count: int) -> None:
        write_bytes(self._count_path, str(count).encode())
        self._started_count = count
