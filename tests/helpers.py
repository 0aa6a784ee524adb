import json
import sqlite3
import sys
from contextlib import closing
from fractions import Fraction

import av
import numpy as np
from PIL import Image

from jaxdist.synthesis.scenes import SceneConditions, synthesize_scene

COMMAND = [sys.executable, "-m", "jaxdist"]
SHAPE = (96, 128)
SHIPPED = ["default", "fast", "adnn", "vessels", "cracks", "vessels-rposp", "cracks-rposp"]


def write_images(directory, images, pattern="in{:06d}.png", start=1):
    directory.mkdir(parents=True, exist_ok=True)
    for number, image in enumerate(images, start):
        Image.fromarray(image).save(directory / pattern.format(number))
    return directory


def write_scene(directory, frames, masks):
    write_images(directory / "input", frames)
    write_images(directory / "groundtruth", masks, "gt{:06d}.png")
    return directory


def read_masks(directory):
    return np.stack([Image.open(path) for path in sorted(directory.glob("bin*.png"))])


def encode_video(
    path,
    frames,
    codec="libx264",
    pixels="yuv420p",
    *,
    audio_seconds=0,
    turn=None,
    milliseconds=None,
    settings=None,
    **options,
):
    """`turn` is the display matrix's angle and its mirroring. `settings` are the codec's."""
    with av.open(f"file:{path}", "w", options=options) as file:
        audio_stream = file.add_stream("aac", 8000) if audio_seconds else None
        stream = file.add_stream(codec, 25, options=settings or {})
        stream.cctx.height, stream.cctx.width = frames[0].shape[:2]
        stream.cctx.pix_fmt = pixels
        stream.cctx.bit_rate = 2_000_000
        if turn:
            stream.set_display_rotation(*turn)
        if milliseconds is not None:
            stream.cctx.time_base = Fraction(1, 1000)
        for index, frame in enumerate(frames):
            video_frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), format="rgb24")
            if milliseconds is not None:
                video_frame.pts, video_frame.time_base = int(milliseconds[index]), Fraction(1, 1000)
            file.mux(stream.encode(video_frame))
        file.mux(stream.encode())
        if audio_stream:
            silence = np.zeros((1, 8000 * audio_seconds), np.float32)
            samples = av.AudioFrame.from_ndarray(silence, format="fltp", layout="mono")
            samples.sample_rate, samples.pts = 8000, 0
            file.mux([*audio_stream.encode(samples), *audio_stream.encode()])
    return path


def make_box_scene(columns):
    """Frames and masks of a static scene with a 20x16 box at row 40 and each column, or None."""
    rng, conditions = np.random.default_rng(5), SceneConditions(objects=(), sway=0, waves=0)
    frames = np.stack([frame for frame, _ in synthesize_scene(rng, 25, SHAPE, conditions)])
    frames, box = frames[np.arange(len(columns)) % 25], rng.integers(60, size=(20, 16, 3))
    masks = np.zeros(frames.shape[:3], np.uint8)
    for frame, mask, column in zip(frames, masks, columns, strict=True):
        if column is not None:
            frame[40:60, column : column + 16] = box + np.array([190, 20, 190])
            mask[40:60, column : column + 16] = 255
    return frames, masks


def read_json(path):
    return json.loads(path.read_text())


def read_tree(directory):
    """Each file's bytes. A manifest is given as SQL, because SQLite's page layout may vary."""

    def read_file(path):
        if path.name != "files.sqlite":
            return path.read_bytes()
        with closing(sqlite3.connect(path)) as manifest:
            return "".join(manifest.iterdump()).encode()

    paths = sorted(path for path in directory.rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix(): read_file(path) for path in paths}


def compute_f_measure(predicted, truth):
    predicted, truth = np.asarray(predicted) > 0, np.asarray(truth) > 0
    return 2 * np.sum(predicted & truth) / (predicted.sum() + truth.sum())
