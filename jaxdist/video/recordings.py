"""Open and prefetch recordings in any storage format."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from jaxdist.errors import JaxdistError
from jaxdist.io.directories import list_directory, list_images, parse_trailing_number
from jaxdist.io.images import READABLE_SUFFIXES, Frame
from jaxdist.io.prefetch import prefetch_items
from jaxdist.progress import report_progress
from jaxdist.video.addresses import is_live_address, redact_address
from jaxdist.video.frames import DecodedFrame, Gap, Recording, Shape
from jaxdist.video.image_sequences import FrameDirectory


def prefetch_frames(
    recording: Recording, stage: str, indices: Collection[int] | None = None
) -> Iterator[tuple[int, Frame]]:
    """Decode the frames at `indices` on another thread, and report progress."""
    total = recording.length if indices is None else len(indices)
    return report_progress(
        prefetch_items(recording.read_numbered_frames(indices)), f"{stage} {recording.path}", total
    )


def read_samples(
    recording: Recording, count: int, within: range | None = None, shape: Shape | None = None
) -> Iterator[DecodedFrame | Gap]:
    """Prefetch up to `count` frames, evenly spaced over the index range `within`."""
    indices = recording.select_sample_indices(count, within or range(recording.length))
    return report_progress(
        prefetch_items(recording.read(indices, shape)), f"Sampling {recording.path}", len(indices)
    )


def open_recording(path: Path, fps: float | None = None) -> Recording:
    """Open a video, stack, frame directory or scene. `fps` is for input without timestamps."""
    if is_live_address(path):
        raise JaxdistError(f"{redact_address(str(path))}: only `segment` takes live input")
    if not path.exists():
        raise JaxdistError(f"{path}: no such file or directory")
    if path.is_dir():
        inputs = sorted(child for child in path.glob("input*") if child.stem == "input")
        is_scene = inputs and all(
            parse_trailing_number(image) is None for image in list_images(path)
        )
        return open_recording(inputs[0], fps) if is_scene else FrameDirectory(path, fps)
    if path.stat().st_size == 0:
        raise JaxdistError(f"{path}: the file is empty")
    if path.suffix.lower() in (".tif", ".tiff", ".btf", ".tf8"):
        from jaxdist.video.tiff_stack import TiffStack  # tifffile and PyAV load only if needed.

        return TiffStack(path, fps)
    if path.suffix.lower() in READABLE_SUFFIXES - {".avif", ".gif"}:
        raise JaxdistError(f"{path}: not a video; for images, name their directory")
    from jaxdist.video.video_file import VideoFile

    return VideoFile(path, fps)


def find_frame_indices(recording: Recording, numbers: Iterable[int]) -> set[int]:
    requested = set(numbers)
    return {i for i, number in enumerate(recording.get_frame_numbers()) if number in requested}


def find_recordings(root: Path) -> list[Path]:
    """Return `root` if it is one recording, or else the recordings below it."""
    children = list_directory(root) if root.is_dir() else []
    if not children or list_images(root) or any(child.stem == "input" for child in children):
        return [root]
    return [recording for child in children for recording in find_recordings(child)]
