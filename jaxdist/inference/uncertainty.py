"""Select frames to label, by the uncertainty of their predictions."""

import numpy as np

from jaxdist.inference.runner import ModelRunner
from jaxdist.inference.streaming import predict_recording
from jaxdist.io.images import Frame, Mask
from jaxdist.video.frames import Recording

_PERIODS_PER_SELECTION = 3


def select_uncertain_frames(
    runner: ModelRunner, clip: Recording, count: int
) -> list[tuple[int, Frame, Mask]]:
    """The `count` frames with the most uncertain pixels, from separate parts of the clip."""
    best: dict[int, tuple[float, int, Frame, Mask]] = {}
    for position, (number, frame, probability) in enumerate(predict_recording(runner, clip)):
        period = position * _PERIODS_PER_SELECTION * count // max(clip.length, 1)
        uncertainty = float(np.minimum(probability, ~probability).sum())
        if period not in best or uncertainty > best[period][0]:
            best[period] = uncertainty, number, frame, (probability > 127) * np.uint8(255)
    selected: list[int] = []
    while len(selected) < min(count, len(best)):
        remaining = [period for period in best if period not in selected]
        # One event can peak on both sides of a boundary, so avoid periods next to a selected one.
        isolated = [x for x in remaining if x - 1 not in selected and x + 1 not in selected]
        selected.append(max(isolated or remaining, key=lambda period: best[period][0]))
    return [best[period][1:] for period in sorted(selected)]
