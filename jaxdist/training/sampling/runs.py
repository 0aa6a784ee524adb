"""Short runs of a clip's frames, with G-LBM's optical-flow mask."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, UInt8
from skimage.registration import optical_flow_ilk

from jaxdist.config.models import GlbmConfig
from jaxdist.config.training import RunsConfig
from jaxdist.io.images import resize_image
from jaxdist.io.prefetch import prefetch_items
from jaxdist.progress import report_progress
from jaxdist.sampling import get_uniform_indices
from jaxdist.video.frames import DecodedFrame, Recording


class FrameRuns(NamedTuple):
    frames: UInt8[np.ndarray, "runs length height width 3"]
    moving: Bool[np.ndarray, "runs length height width"]


def read_runs(clip: Recording, model: GlbmConfig, config: RunsConfig) -> FrameRuns:
    """Runs of consecutive frames from all over the clip. A short clip is repeated to fill one."""
    total = max(clip.length, 1)
    length = min(config.length, total)
    starts = get_uniform_indices(total - length + 1, min(config.per_video, -(-total // length)))
    positions = sorted({start + step for start in starts for step in range(length)})
    clip.read_first_frame(positions)  # Gaps are skipped, but at least one frame must decode.
    items = report_progress(
        prefetch_items(clip.read(positions)), f"Reading {clip.path}", len(positions)
    )
    small = np.stack(
        [resize_image(x.render_frame(), model.size) for x in items if isinstance(x, DecodedFrame)]
    )
    indices = np.searchsorted(positions, np.add.outer(starts, range(length)))
    frames = small[np.minimum(indices, len(small) - 1)]
    speeds = np.stack(
        [compute_flow_speed(run) for run in report_progress(frames, "Finding motion", len(frames))]
    )
    moving = speeds > max(config.motion_factor * speeds.mean(), config.least_motion)
    repeats = np.arange(config.length) % length
    return FrameRuns(frames[:, repeats], moving[:, repeats] & config.motion_mask)


def compute_flow_speed(frames: UInt8[np.ndarray, "time height width 3"]) -> np.ndarray:
    """How far each pixel moves, from the frame before or to the frame after, whichever is more."""
    # On levels from 0 to 1, the solver treats dim surfaces as textureless, and gives them no flow.
    grey = frames.mean(axis=-1, dtype=np.float32)
    flows = (optical_flow_ilk(b, a, radius=3, num_warp=2) for a, b in pairwise(grey))
    zeros = np.zeros_like(grey[0])
    speeds = np.stack([zeros, *(np.hypot(*flow) for flow in flows), zeros])
    return np.maximum(speeds[:-1], speeds[1:])
