"""Outputs with an image for each frame."""

from jaxdist.outputs.frame_result import FrameResult
from jaxdist.outputs.writer import OutputWriter


class MaskWriter(OutputWriter):
    file_pattern = r"bin\d{6,}\.png"

    def write_frame(self, result: FrameResult) -> None:
        self.context.directory.write_image(f"bin{result.frame.number:06d}.png", result.mask)


class ProbabilityWriter(OutputWriter):
    file_pattern = r"probability/prob\d{6,}\.png"

    def write_frame(self, result: FrameResult) -> None:
        name = f"probability/prob{result.frame.number:06d}.png"
        self.context.directory.write_image(name, result.probability_map)
