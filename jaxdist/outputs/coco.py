"""Tracks as COCO JSON, with a run-length mask for each object."""

import json
from collections.abc import Iterable
from typing import IO

import numpy as np
from jaxtyping import Bool

from jaxdist.outputs.frame_result import FrameResult
from jaxdist.outputs.writer import JobContext, OutputWriter
from jaxdist.video.sources import RecordedSource


class CocoWriter(OutputWriter):
    """An image's `id` is its frame number. An annotation's `track_id` is its track."""

    file_pattern = r"coco\.json"

    def __init__(self, context: JobContext) -> None:
        super().__init__(context)
        context.journal.create_table("coco", ["annotation"])

    def write_frame(self, result: FrameResult) -> None:
        shape = result.mask.shape
        for found in result.tracks:
            mask = self.context.tracker.get_object_mask(found.track)
            if area := int(np.count_nonzero(mask)):  # An occluded object has no pixels.
                counts = encode_run_lengths(mask, found.x, found.y, shape)
                annotation = {
                    "image_id": result.frame.number,
                    "category_id": 1,
                    "track_id": found.track,
                    "attributes": {"track_id": found.track},
                    "bbox": [found.x, found.y, found.width, found.height],
                    "area": area,
                    "iscrowd": 0,
                    "segmentation": {"size": shape, "counts": counts},
                }
                self.context.journal.insert("coco", [(json.dumps(annotation),)])

    def write_summary(self, *, final: bool) -> None:
        if not final:
            return
        source, query, file_names = self.context.source, self.context.journal.query, {}
        if isinstance(source, RecordedSource) and source.recording.path.is_dir():
            numbers, paths = source.recording.get_frame_numbers(), source.recording.get_paths()
            file_names = {number: path.name for number, path in zip(numbers, paths, strict=False)}
        size = dict(zip(("height", "width"), source.info.shape, strict=True))
        images = (
            {
                "id": number,
                "file_name": file_names.get(number, f"frame_{number - 1:06d}.png"),
                **size,
            }
            for (number,) in query("select frame from frames")
        )
        annotations = (
            {"id": row_id, **json.loads(text)}
            for row_id, text in query("select rowid, * from coco")
        )
        with self.context.directory.write_file("coco.json") as path, path.open("w") as file:
            file.write(f'{{"info": {json.dumps({"description": source.info.name})}, "licenses": []')
            _write_list(file, "categories", [{"id": 1, "name": "object", "supercategory": ""}])
            _write_list(file, "images", images)
            _write_list(file, "annotations", annotations)
            file.write("}\n")


def encode_run_lengths(
    mask: Bool[np.ndarray, "height width"], x: int, y: int, frame_shape: tuple[int, ...]
) -> list[int]:
    """The column-major runs of a frame that holds `mask` at (x, y), starting with background.

    >>> encode_run_lengths(np.array([[True], [True]]), 1, 0, (3, 2))
    [3, 2, 1]
    """
    columns, rows = np.nonzero(np.diff(mask.T, prepend=False, append=False))
    edges, counts = np.unique((columns + x) * frame_shape[0] + rows + y, return_counts=True)
    # An edge appears twice where a run continues from one column into the next.
    return np.diff([0, *edges[counts == 1], frame_shape[0] * frame_shape[1]]).tolist()


def _write_list(file: IO[str], key: str, items: Iterable[object]) -> None:
    file.write(f',\n"{key}": [')
    file.writelines(("\n", ",\n")[index > 0] + json.dumps(x) for index, x in enumerate(items))
    file.write("]")
