"""Disturbances that must make no event. Each maps a float RGB frame and its time to a frame."""

import numpy as np
from PIL import Image, ImageDraw


def _get_coordinates(frame: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's x and y, as fractions of the frame."""
    height, width = frame.shape[:2]
    return np.linspace(0, 1, width)[:, None], np.linspace(0, 1, height)[:, None, None]


def _create_canvas(frame: np.ndarray) -> tuple[Image.Image, ImageDraw.ImageDraw]:
    image = Image.fromarray(frame.clip(0, 255).astype(np.uint8))
    return image, ImageDraw.Draw(image, "RGBA")


def add_timestamp(frame: np.ndarray, time: float) -> np.ndarray:
    image, canvas = _create_canvas(frame)
    canvas.text((150, 4), f"CAM 2  07:41:{time:05.2f}", "yellow", font_size=18)
    if time % 1.4 < 0.7:
        canvas.ellipse((10, 8, 26, 24), "red")
    return np.asarray(image)


def add_downpour(frame: np.ndarray, time: float) -> np.ndarray:
    image, canvas = _create_canvas(0.6 * frame)
    for x, y, length in np.random.default_rng(round(1000 * time)).random((12, 3)):
        x, y, length = x * image.width, y * image.height, 15 + 25 * length
        canvas.line((x, y, x + length / 4, y + length), (255, 255, 255, 170), 2)
    return np.asarray(image)


def add_snow(frame: np.ndarray, time: float) -> np.ndarray:
    image, canvas = _create_canvas(0.7 * frame)
    for x, y, depth in np.random.default_rng(0).random((40, 3)):
        x = (x + 0.02 * np.sin(3 * time + 9 * y)) * image.width
        y = (y + (0.2 + 0.4 * depth) * time) % 1 * image.height
        canvas.circle((x, y), 1 + 1.5 * depth, "white")
    return np.asarray(image)


def add_branch(frame: np.ndarray, time: float) -> np.ndarray:
    image, canvas = _create_canvas(frame)
    sway = 11 * np.sin(2.6 * time) + 4 * np.sin(6.1 * time)
    canvas.line((250, 0, 240 + sway, 60), (50, 35, 20), 3)
    for x, y in (240, 60), (262, 38), (222, 30):
        canvas.circle((x + sway * y / 60, y), 9, (30, 110, 30))
    return np.asarray(image)


def add_cobweb(frame: np.ndarray, time: float) -> np.ndarray:
    x, y = _get_coordinates(frame)
    sag = (0.05 * np.sin(5 * time) + 0.02 * np.sin(13 * time)) * np.sin(np.pi * x)
    return 0.6 * frame + 140 / (1 + ((y - 0.1 - 0.25 * x - sag) / 0.008) ** 2)


def add_rolling_bands(frame: np.ndarray, time: float) -> np.ndarray:
    return frame * (1 + 0.25 * np.sin(14 * _get_coordinates(frame)[1] - 2 * time))


def add_beam(frame: np.ndarray, time: float) -> np.ndarray:
    x, y = _get_coordinates(frame)
    beam = np.exp(-(((x - 1.3 + 0.3 * (time - 1)) / 0.15) ** 2) - ((y - 0.6) / 0.25) ** 2)
    return frame * (0.25 + beam * (1.6, 1.4, 0.9)) + 30 * beam


def add_cloud_shadow(frame: np.ndarray, time: float) -> np.ndarray:
    x, y = _get_coordinates(frame)
    return frame * (0.75 + 0.25 * np.tanh(12 * (x + 0.3 * y - 0.3 * (time - 2))))


def add_night_mode(frame: np.ndarray, time: float) -> np.ndarray:
    if time < 3:
        return frame
    x, y = _get_coordinates(frame)
    gain = (1.3 - 2 * (x - 0.5) ** 2 - 2 * (y - 0.5) ** 2) * (1 - 0.8 * np.exp(3 - time))
    return (frame[..., :1] * gain).repeat(3, axis=2)


def add_signal_loss(frame: np.ndarray, time: float) -> np.ndarray:
    if 2 <= time < 4:
        return np.random.default_rng(round(1000 * time)).uniform(0, 255, frame.shape)
    if 4 <= time < 6:
        image, canvas = _create_canvas(0 * frame + (0, 0, 200))
        canvas.text((100, 100), "NO SIGNAL", "white", font_size=24)
        return np.asarray(image)
    return frame


NUISANCES = [
    add_timestamp,
    add_downpour,
    add_snow,
    add_branch,
    add_cobweb,
    add_rolling_bands,
    add_beam,
    add_cloud_shadow,
    add_night_mode,
    add_signal_loss,
]
