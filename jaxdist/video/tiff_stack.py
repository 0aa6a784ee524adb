"""A recording that is stored as the pages of a TIFF file."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import tifffile

from jaxdist.config.limits import MAX_FRAME_PIXELS
from jaxdist.errors import JaxdistError, translate_errors
from jaxdist.io.images import DECODING_ERRORS, drop_alpha
from jaxdist.io.stacks import get_stack_seconds, read_stack_layout
from jaxdist.io.tiff import check_page_size, convert_samples, decode_page
from jaxdist.video.frames import TRUNCATED_CAUSE, Gap
from jaxdist.video.image_sequences import ImageSequence

_PROBLEM = "cannot be read as a TIFF stack"


class TiffStack(ImageSequence):
    def __init__(self, path: Path, fps: float | None = None) -> None:
        with translate_errors(path, _PROBLEM, *DECODING_ERRORS), tifffile.TiffFile(path) as tiff:
            check_page_size(path, tiff.pages.first, MAX_FRAME_PIXELS)
            self._layout = layout = read_stack_layout(path, tiff)
        if len(layout.planes) == 0:
            raise JaxdistError(f"{path}: is {TRUNCATED_CAUSE} before the end of its first frame")
        if len(layout.planes) == 1 and not layout.is_truncated:
            raise JaxdistError(f"{path}: has one frame; for images, name their directory")
        super().__init__(
            path, len(layout.planes), fps, None if fps else get_stack_seconds(path, layout)
        )
        if layout.is_truncated:
            self.container_gaps = [Gap(self.times[-1], math.inf, TRUNCATED_CAUSE)]

    def _read_pixels(self, indices: Iterable[int]) -> Iterator[list[np.ndarray] | str]:
        with translate_errors(self.path, _PROBLEM, *DECODING_ERRORS):
            tiff = tifffile.TiffFile(self.path)
        with tiff:
            for index in indices:
                try:
                    planes = self._layout.planes[index].tolist()
                    channels = [self._read_plane(tiff, plane) for plane in planes]
                    if len({channel.shape for channel in channels}) > 1:
                        raise JaxdistError(f"the channels of frame {index + 1} differ in size")
                    yield channels
                except JaxdistError as error:
                    yield str(error)

    def _read_plane(self, tiff: tifffile.TiffFile, index: int) -> np.ndarray:
        with translate_errors(self.path, f"page {index + 1} is damaged", *DECODING_ERRORS):
            if self._layout.is_contiguous:
                page = tiff.pages.first
                offset = page.dataoffsets[0] + index * page.nbytes
                dtype = np.dtype(page.dtype).newbyteorder(tiff.byteorder)
                pixels, _ = convert_samples(
                    page, tiff.filehandle.read_array(dtype, page.size, offset)
                )
            else:
                pixels, _ = decode_page(self.path, tiff.pages.get(index).aspage(), MAX_FRAME_PIXELS)
        return drop_alpha(pixels)
