"""A video file for each event, and one of all the events."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from jaxdist.config.jobs import JobConfig
from jaxdist.io.results import OutputDirectory
from jaxdist.outputs.frame_result import FrameResult
from jaxdist.outputs.overlay import SegmentedVideoOutput
from jaxdist.outputs.writer import JobContext, OutputWriter
from jaxdist.video.sources import RecordedSource

SUMMARY_VIDEO_FILENAME = "summary.mp4"
_NAME_FORMAT = "clips/event{:03d}.mp4"


def get_clip_name(event_number: int, config: JobConfig) -> str | None:
    return _NAME_FORMAT.format(event_number) if "clips" in config.save else None


def write_summary_video(directory: OutputDirectory, paths: Sequence[Path]) -> None:
    """Join those of the videos that exist, since a user may have moved some away."""
    if paths := [path for path in paths if path.is_file()]:
        from jaxdist.video.clips import join_videos

        join_videos(paths, SUMMARY_VIDEO_FILENAME, directory.write_file)
    else:
        directory.remove_files(set(directory.list_names()) & {SUMMARY_VIDEO_FILENAME})


class ClipWriter(SegmentedVideoOutput):
    """A recording is read again. Any other source is buffered on disk until its events end.

    A clip is written once, so a user may move it away while the job runs.
    """

    file_pattern = r"clips/event\d{3,}\.mp4"
    requires = ("events",)
    needs_full_size = False

    def __init__(self, context: JobContext) -> None:
        super().__init__(context, "footage")
        self._exported_count = 0

    def write_frame(self, result: FrameResult) -> None:
        if not isinstance(self.context.source, RecordedSource):
            self.video.add_frame(result.frame.time, result.image)

    def write_summary(self, *, final: bool) -> None:
        if isinstance(self.context.source, RecordedSource):
            self._export_recorded(self.context.source)
        else:
            self._export_buffered(final)

    def _export_recorded(self, source: RecordedSource) -> None:
        from jaxdist.video.clips import export_clips

        directory = self.context.directory
        intervals = {
            name: (event.start, event.end)
            for number, event in enumerate(self.context.journal.get_events(), start=1)
            if not directory.is_committed(name := _NAME_FORMAT.format(number))
        }
        open_path = partial(_write_and_commit, directory)
        export_clips(source.recording, source.info.shape, intervals, open_path)

    def _export_buffered(self, final: bool) -> None:
        directory, journal = self.context.directory, self.context.journal
        keep_from = journal.get_settled_time()
        for event in journal.get_events(self._exported_count):
            if event.end >= keep_from and not final:
                keep_from = min(keep_from, event.start)
                break
            self._exported_count += 1
            name = _NAME_FORMAT.format(self._exported_count)
            if self.video.has_frames_before(event.end) and not directory.is_committed(name):
                with directory.write_file(name) as path:
                    self.video.export(path, event.start, event.end)
        directory.commit()
        self.video.delete_before(keep_from)


class SummaryVideoWriter(OutputWriter):
    file_pattern = r"summary\.mp4"
    requires = ("clips",)
    needs_full_size = False

    def write_summary(self, *, final: bool) -> None:
        if final:
            directory, event_count = self.context.directory, len(self.context.journal.get_events())
            names = (_NAME_FORMAT.format(index + 1) for index in range(event_count))
            write_summary_video(directory, [directory.path / name for name in names])


@contextmanager
def _write_and_commit(directory: OutputDirectory, name: str) -> Iterator[Path]:
    with directory.write_file(name) as path:
        yield path
    directory.commit()
