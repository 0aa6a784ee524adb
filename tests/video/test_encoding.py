from fractions import Fraction

import av
import numpy as np
import pytest

from jaxdist.video.encoding import concatenate_videos, open_encoder
from jaxdist.video.recordings import open_recording

FRAME = np.zeros((48, 64, 3), np.uint8)


@pytest.mark.parametrize("ratio", [Fraction(1), Fraction(2), Fraction(10, 11)])
def test_encoding_and_concatenation_keep_the_sample_aspect_ratio(tmp_path, ratio):
    with open_encoder(segment := tmp_path / "segment.mp4", 25, ratio) as encoder:
        encoder.add_frame(0, FRAME)
    concatenate_videos(joined := tmp_path / "joined.mp4", [(0, segment), (1, segment)])
    assert open_recording(segment).sample_aspect_ratio == ratio
    assert open_recording(joined).sample_aspect_ratio == ratio


@pytest.mark.parametrize(("angle", "expected"), [(0, 2), (90, 0.5), (180, 2), (-90, 0.5)])
def test_a_quarter_turn_inverts_the_sample_aspect_ratio(tmp_path, angle, expected):
    with av.open(tmp_path / "rotated.mp4", "w") as container:
        stream = container.add_stream("libx264", 25, width=64, height=48)
        stream.cctx.sample_aspect_ratio = 2
        stream.set_display_rotation(angle)
        container.mux([*stream.encode(av.VideoFrame.from_ndarray(FRAME)), *stream.encode()])
    assert open_recording(tmp_path / "rotated.mp4").sample_aspect_ratio == expected
