"""Synthetic photographs with known ground truth. They share no code with training."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from jaxdist.io.images import Frame


def draw_curve(
    shape: tuple[int, int], width: float, angle: float, wave: float = 0
) -> tuple[np.ndarray, float]:
    """The fraction of each pixel that a line of constant width covers, and the line's length."""
    tangential = np.arange(-0.4 * min(shape), 0.4 * min(shape), 0.25)
    normal = wave * np.sin(tangential / 25)
    rotation = np.array([[np.sin(angle), np.cos(angle)], [np.cos(angle), -np.sin(angle)]])
    path = (
        np.column_stack([tangential, normal]) @ rotation
        + np.array(shape) // 2
        + (width + 1) % 2 / 2
    )
    offsets = np.arange(-int(width / 2) - 2, int(width / 2) + 3)
    neighbourhood = np.stack(np.meshgrid(offsets, offsets), axis=-1).reshape(-1, 2)
    pixels = np.unique((path[::8, None].astype(int) + neighbourhood).reshape(-1, 2), axis=0)
    distances, nearest = KDTree(path).query(pixels)
    coverage = np.zeros(shape, np.float16)
    is_interior = (nearest > 0) & (nearest < len(path) - 1)
    coverage[tuple(pixels.T)] = np.clip(width / 2 + 0.5 - distances, 0, 1) * is_interior
    return coverage, float(np.linalg.norm(np.diff(path, axis=0), axis=1).sum())


def draw_wall(coverage: np.ndarray, seed: int = 0) -> Frame:
    """Grey concrete, darkened in proportion to `coverage`."""
    rng = np.random.default_rng(seed)
    texture = sum(
        strength * ndimage.gaussian_filter(rng.standard_normal((500, 500)), sigma, mode="wrap")
        for sigma, strength in ((0.6, 12), (4, 50))
    )
    rows, columns = (np.arange(side) % 500 for side in coverage.shape)
    grey = np.uint8(160 + texture)[np.ix_(rows, columns)]
    is_crack = coverage > 0
    grey[is_crack] = grey[is_crack] * (1 - 0.7 * coverage[is_crack])
    return np.stack([grey] * 3, axis=-1)


def draw_fundus(diameter: int, margin: int = 0) -> tuple[Frame, np.ndarray, np.ndarray]:
    """An orange disc on black with a few vessels, then the vessels and the disc as masks."""
    side, scale = round(1.05 * diameter), diameter / 540
    lines = [draw_curve((side, side), 6 * scale, angle, 6)[0] for angle in (0.3, 1.4, 2.3)]
    coverage = ndimage.gaussian_filter(np.float32(np.max(lines, axis=0)), scale)
    radius = np.hypot(*(np.indices((side, side)) - side / 2)) / (diameter / 2)
    colours = np.array([200, 110, 60]) * (1 - coverage[..., None] * [0.1, 0.3, 0.15])
    image = colours * ((1 - 0.3 * radius**2) * (radius < 1))[..., None] + 6
    image += np.random.default_rng(0).normal(0, 1, image.shape)
    padding = [(0, 0), (margin, margin)]
    return (
        np.pad(image.clip(0, 255).astype(np.uint8), [*padding, (0, 0)], constant_values=6),
        np.pad(coverage > 0.5, padding),
        np.pad(radius < 1, padding),
    )
