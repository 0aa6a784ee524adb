import numpy as np
import pytest

import jaxdist
from tests.helpers import encode_video, read_masks
from tests.jobs.test_outputs import ALL_OUTPUTS


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(2, 2), (1, 700)])
def test_a_tiny_frame_gives_every_output(tmp_path, shape):
    frames = np.random.default_rng(0).integers(256, size=(20, *shape, 3), dtype=np.uint8)
    video = encode_video(tmp_path / "tiny.mkv", frames, "ffv1", "bgr0")
    jaxdist.segment(video, tmp_path / "out", save=ALL_OUTPUTS, trigger="presence")
    assert read_masks(tmp_path / "out").shape == (20, *shape)
