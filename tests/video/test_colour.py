import av
import numpy as np
import pytest

from jaxdist.video.recordings import open_recording

COLOURS = np.array([[170, 100, 90], [90, 160, 110], [100, 110, 180], [128, 128, 128]]) / 255
TEXTURE = np.random.default_rng(0).random((48, 64)) * np.linspace(0.95, 1, 6)[:, None, None]


def write_lossless_video(path, arrays, pixel_format, **tags):
    with av.open(path, "w") as container:
        stream = container.add_stream("ffv1", 25, pix_fmt=pixel_format, width=64, height=48)
        for name, value in tags.items():
            setattr(stream.cctx, name, value)
        for array in arrays:
            frame = av.VideoFrame(64, 48, pixel_format)
            dtype = np.uint8 if frame.format.components[0].bits == 8 else np.uint16
            for plane, values in zip(frame.planes, array, strict=True):
                np.frombuffer(plane, dtype).reshape(plane.height, -1)[:, : plane.width] = values
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def read_frames(path, indices=None):
    return np.stack([frame for _, frame in open_recording(path).read_numbered_frames(indices)])


def encode_ycgco(red, green, blue):
    return green / 2 + (red + blue) / 4, green / 2 - (red + blue) / 4, (red - blue) / 2


def encode_constant_luminance(red, green, blue):
    linear = ((np.array([red, green, blue]) + 0.099) / 1.099) ** (1 / 0.45)
    y = 1.099 * (linear @ [0.2627, 0.678, 0.0593]) ** 0.45 - 0.099
    return (
        y,
        (blue - y) / (1.5816 if blue > y else 1.9404),
        (red - y) / (0.9936 if red > y else 1.7184),
    )


def encode_ictcp(*rgb):
    root = np.array(rgb) ** (1 / 78.84375)
    linear = ((root - 0.8359375) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125)
    lms = linear @ [[1688, 683, 99], [2146, 2951, 309], [262, 462, 3688]] / 4096
    power = lms**0.1593017578125
    coded = ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375
    return coded @ [[2048, 6610, 17933], [2048, -13613, -17390], [0, 7003, -543]] / 4096


def create_ycbcr_encoder(red_weight, blue_weight):
    def encode_ycbcr(red, green, blue):
        y = red_weight * red + (1 - red_weight - blue_weight) * green + blue_weight * blue
        return y, (blue - y) / (2 - 2 * blue_weight), (red - y) / (2 - 2 * red_weight)

    return encode_ycbcr


MATRICES = {
    "YCgCo": (encode_ycgco, {"colorspace": 8}),
    "BT.2020-CL": (encode_constant_luminance, {"colorspace": 10}),
    "ICtCp": (encode_ictcp, {"colorspace": 14, "color_trc": 16, "color_primaries": 9}),
    "from primaries": (
        create_ycbcr_encoder(0.2126, 0.0722),
        {"colorspace": 12, "color_primaries": 1},
    ),
    "log transfer": (create_ycbcr_encoder(0.299, 0.114), {"color_trc": 9, "color_primaries": 22}),
}


@pytest.mark.parametrize("matrix", MATRICES)
@pytest.mark.parametrize("is_full_range", [False, True])
def test_colour_matrix_is_inverted(tmp_path, matrix, is_full_range):
    encode_colour, tags = MATRICES[matrix]
    scales, offsets = (1023, (0, 512, 512)) if is_full_range else ((876, 896, 896), (64, 512, 512))
    planes = np.rint(np.array([encode_colour(*colour) for colour in COLOURS]) * scales + offsets)
    path = write_lossless_video(
        tmp_path / "a.mkv", planes, "yuv420p10le", color_range=1 + is_full_range, **tags
    )
    np.testing.assert_allclose(read_frames(path)[:, 20, 30], 255 * COLOURS, atol=4)


@pytest.mark.parametrize("matrix", range(1, 18))
def test_grey_is_unchanged_by_every_matrix_tag(tmp_path, matrix):
    path = write_lossless_video(tmp_path / "a.mkv", [(126, 128, 128)], "yuv420p", colorspace=matrix)
    np.testing.assert_allclose(read_frames(path), 128, atol=1)


@pytest.mark.parametrize(
    ("pixel_format", "floor", "span", "chroma"),
    [
        ("gray16le", 7000, 200, ()),
        ("gray16le", 29000, 900, ()),
        ("gray16le", 0, 4095, ()),
        ("gray12le", 1500, 200, ()),
        ("gray10le", 600, 180, ()),
        ("yuv420p10le", 500, 180, (512, 512)),
        ("yuv444p16le", 7000, 200, (32768, 32768)),
    ],
)
def test_narrow_range_is_stretched(tmp_path, pixel_format, floor, span, chroma):
    planes = [(floor + span * values, *chroma) for values in TEXTURE]
    frames = read_frames(path := write_lossless_video(tmp_path / "a.mkv", planes, pixel_format))
    assert np.ptp(frames) > 100
    assert np.corrcoef(frames[..., 1].ravel(), TEXTURE.ravel())[0, 1] > 0.99
    np.testing.assert_array_equal(read_frames(path, [4]), frames[[4]])


@pytest.mark.parametrize(
    ("pixel_format", "floor", "span", "chroma"),
    [
        ("yuv420p10le", 64, 876, (512, 512)),
        ("yuv420p10le", 70, 60, (512, 512)),
        ("yuv420p10le", 130, 50, (510, 514)),
        ("yuv420p10le", 500, 150, (440, 560)),
        ("yuv420p12le", 400, 300, (2048, 2048)),
        ("gray10le", 40, 60, ()),
        ("gray16le", 0, 65535, ()),
    ],
)
def test_ordinary_deep_footage_is_not_stretched(tmp_path, pixel_format, floor, span, chroma):
    planes = [(floor + span * values, *chroma) for values in TEXTURE]
    with av.open(path := write_lossless_video(tmp_path / "a.mkv", planes, pixel_format)) as file:
        expected = [frame.to_ndarray(format="rgb24") for frame in file.decode(video=0)]
    np.testing.assert_array_equal(read_frames(path), expected)
