"""A job's output directory: which job it holds, and whether that job is finished."""

import json
import shutil
import time
from collections.abc import Callable, Container, Iterable, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from jaxdist.analysis.events import Event
from jaxdist.config.jobs import JobConfig
from jaxdist.errors import require_version, translate_errors
from jaxdist.io.atomic import require_not_input, write_bytes
from jaxdist.io.results import STATE_DIRECTORY_NAME, OutputDirectory, require_overwrite
from jaxdist.jobs.migration import adopt_version1_files
from jaxdist.outputs.registry import WRITERS
from jaxdist.video.frames import Gap, Shape
from jaxdist.video.sources import SourceInfo

FORMAT_VERSION = 2
RECORD_NAME = f"{STATE_DIRECTORY_NAME}/job.json"


class JobResult(NamedTuple):
    frames: int
    """The number of processed frames."""
    events: list[Event] | None
    """None unless they were requested."""
    gaps: list[Gap]


class JobDirectory:
    """Reads and writes `.jaxdist/job.json`."""

    def __init__(self, directory: OutputDirectory) -> None:
        self._directory, self._record_path = directory, directory.path / RECORD_NAME
        self.work_path = directory.state_path / "work"
        self.journal_path = self.work_path / "journal.sqlite"
        self._record: dict[str, Any] = {"identity": None, "result": None}
        if self._record_path.exists():
            errors = OSError, ValueError, KeyError, TypeError
            with translate_errors(self._record_path, "is damaged", *errors):
                self._record |= json.loads(self._record_path.read_bytes())
                require_version(self._record_path, self._record["version"], FORMAT_VERSION)
                if self._record["version"] == 1:
                    self._migrate()

    @property
    def start_timestamp(self) -> float:
        return self._record["started"]

    def prepare(
        self,
        identity: dict[str, Any],
        get_version1_digests: Callable[[], Container[str]],
        config: JobConfig,
        inputs: Sequence[Path],
        *,
        is_live: bool,
    ) -> JobResult | None:
        """Make the directory ready to start or continue this job, or return its stored result."""
        directory, stored = self._directory, self._record["identity"]
        if isinstance(stored, str) and stored in get_version1_digests():
            self._update(identity=(stored := identity))
        result = self._record["result"]
        if stored != identity or (config.overwrite and (result or is_live)):
            own_names = [x for x in directory.list_names() if (directory.path / x).exists()]
            names = self._find_outputs(config.save)
            if names or own_names or "started" in self._record:
                detail = ", of another input or other settings"
                require_overwrite(directory.path, config.overwrite, detail)
                require_not_input((directory.path / name for name in own_names), inputs)
                directory.require_replaceable(names, inputs)
            if stored or directory.list_names() or self.work_path.exists():
                self._restart(identity=None)
                directory.remove_stale_files()
            self._record = {"identity": identity, "result": None}  # `mark_started` stores it.
        elif not is_live and (directory.has_missing_files() or self._record.get("is_incomplete")):
            self._restart(identity=identity)
        elif result:
            return _parse_result(result)
        with translate_errors(self.work_path, "cannot be written", OSError):
            self.work_path.mkdir(exist_ok=True)
        return None

    def get_result(self, get_identity: Callable[[Shape], dict[str, Any]]) -> JobResult | None:
        """The result of a finished job, whose stored frame shape makes its input unnecessary."""
        record = self._record
        if not (record["result"] and "shape" in record) or self._directory.has_missing_files():
            return None
        is_same = record["identity"] == get_identity(tuple(record["shape"]))
        return _parse_result(record["result"]) if is_same else None

    def mark_started(self, info: SourceInfo) -> None:
        self._update(started=time.time(), name=PurePosixPath(info.name).name, shape=info.shape)

    def finish(self, result: JobResult) -> None:
        self._directory.remove_stale_files()
        self._record = {k: v for k, v in self._record.items() if k in ("identity", "name", "shape")}
        self._update(result={"frames": result.frames, "events": result.events, "gaps": result.gaps})
        shutil.rmtree(self.work_path)

    def _restart(self, identity: dict[str, Any] | None) -> None:
        self._record = {"identity": None, "result": None}
        self._update()
        with translate_errors(self.work_path, "cannot be removed", OSError):
            if self.work_path.exists():
                shutil.rmtree(self.work_path)
        self._directory.mark_stale()
        self._update(identity=identity)

    def _migrate(self) -> None:
        names = self._find_outputs(self._record.pop("save"))
        adopt_version1_files(self._directory, names, [self._record_path, self.journal_path])
        self._update(is_incomplete=len(names) < self._record.pop("files", 0))

    def _find_outputs(self, save: Iterable[str]) -> list[str]:
        return [x for name in save for x in self._directory.find_files(WRITERS[name].file_pattern)]

    def _update(self, **entries: Any) -> None:
        self._record |= entries | {"version": FORMAT_VERSION}
        write_bytes(self._record_path, json.dumps(self._record, indent=1, sort_keys=True).encode())


def read_input_name(path: Path) -> str | None:
    """The file name of the input of the job in the directory `path`, if that is recorded."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        return json.loads((path / RECORD_NAME).read_bytes())["name"]
    return None


def _parse_result(result: dict[str, Any]) -> JobResult:
    events = result["events"] and [Event(*event) for event in result["events"]]
    return JobResult(result["frames"], events, [Gap(*gap) for gap in result["gaps"]])
