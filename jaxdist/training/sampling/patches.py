"""Training examples for image models: augmented patches."""

import io
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import UInt8
from PIL import Image, ImageFilter

from jaxdist.config.training import PatchesConfig
from jaxdist.evaluation.masks import is_scored
from jaxdist.io.images import Frame, Mask, resize_image
from jaxdist.io.labels import BACKGROUND, FOREGROUND, OUTSIDE_ROI
from jaxdist.synthesis.cracks import draw_crack, draw_plain_surface, render_crack
from jaxdist.synthesis.textures import make_smooth_noise, sample_log_uniform

_SYNTHETIC_POOL_SIZE = 600


class Patch(NamedTuple):
    image: UInt8[Any, "*batch size size 3"]
    label: UInt8[Any, "*batch size size"]


class PatchSampler:
    """A patch depends only on the generator given."""

    def __init__(
        self,
        rng: np.random.Generator,
        examples: Sequence[tuple[Frame, Mask]],
        config: PatchesConfig,
    ) -> None:
        self.config = config
        positives = [(image, label) for image, label in examples if (label == FOREGROUND).any()]
        negatives = [(image, label) for image, label in examples if not (label == FOREGROUND).any()]
        pool_indices = range(_SYNTHETIC_POOL_SIZE if config.drawn_share else 0)
        self.cracks = [draw_crack(rng, config.size) for _ in pool_indices]
        self.surfaces = [draw_plain_surface(rng, config.size) for _ in pool_indices]
        self.positives, self.negatives = positives or negatives, negatives or positives
        self.noise = rng.standard_normal((2 * config.size, 2 * config.size, 3), np.float32)

    def __call__(self, rng: np.random.Generator) -> Patch:
        is_synthetic = rng.random() < self.config.drawn_share
        if is_synthetic and rng.random() < 0.4:
            pixels = self.surfaces[rng.integers(len(self.surfaces))]
            label = np.zeros(pixels.shape[:2], np.uint8)
        else:
            pool = (
                self.negatives if rng.random() < (0.7 if is_synthetic else 0.15) else self.positives
            )
            pixels, label = self._crop(rng, *pool[rng.integers(len(pool))], zoom_out=is_synthetic)
        image = pixels.astype(np.float32)
        if is_synthetic and rng.random() < 0.75:
            coverage = self.cracks[rng.integers(len(self.cracks))]
            image = render_crack(rng, image, coverage)
            label = np.where(coverage > 0.5, np.uint8(FOREGROUND), label)
        if is_synthetic or rng.random() < self.config.altered_share:
            image = self._augment(rng, image)
        patch = Patch(image.astype(np.uint8), label)
        rotation_count, flip = int(rng.integers(4)), rng.choice([-1, 1])
        return Patch(*(np.rot90(part[::flip], rotation_count) for part in patch))

    def _crop(
        self, rng: np.random.Generator, image: Frame, label: Mask, *, zoom_out: bool
    ) -> Patch:
        size, zoom = self.config.size, 1.0
        if rng.random() < self.config.zoomed_share:
            zoom = sample_log_uniform(rng, *self.config.zoom)
        zoom *= sample_log_uniform(rng, 0.4, 1) if zoom_out else 1
        side, shape = max(round(size / zoom), 1), np.array(label.shape)
        centre = rng.integers(shape)
        region = label[::4, ::4] == FOREGROUND if rng.random() < 0.5 else is_scored(label[::4, ::4])
        if len(positions := np.argwhere(region)):
            centre = 4 * positions[rng.integers(len(positions))]
            centre += rng.integers(-side // 2, side // 2 + 1, 2)
        top, left = np.clip(centre - side // 2, 0, np.maximum(shape - side, 0))
        image, label = (part[top : top + side, left : left + side] for part in (image, label))
        padding = [(0, side - length) for length in label.shape]
        image = np.pad(image, [*padding, (0, 0)], "symmetric")
        patch = Patch(image, np.pad(label, padding, "symmetric"))
        return patch if side == size else Patch(*resize_labelled_image(*patch, (size, size)))

    def _augment(self, rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
        """Randomise colour, illumination, contrast, blur, noise and compression."""
        size, mean = self.config.size, image[::4, ::4].mean(axis=(0, 1))
        strength = rng.uniform(0, 0.25)
        illumination = np.exp(strength * make_smooth_noise(rng, (size, size), rng.uniform(40, 200)))
        exposure = sample_log_uniform(rng, 0.5, 1.3)
        gains = exposure * np.exp(0.12 * rng.standard_normal(3, np.float32))
        contrast = np.float32(sample_log_uniform(rng, 0.6, 1.5))
        image = (image * contrast + mean * (1 - contrast)) * (illumination[..., None] * gains)
        if rng.random() < 0.5:
            top, left = rng.integers(size, size=2)
            noise = self.noise[top : top + size, left : left + size, : rng.choice([1, 3])]
            image += sample_log_uniform(rng, 0.5, self.config.noise) * noise
        pil_image = Image.fromarray(image.clip(0, 255).astype(np.uint8))
        if rng.random() < 0.2:
            pil_image = pil_image.filter(ImageFilter.BoxBlur(rng.uniform(0.2, 1)))
        if rng.random() < 0.15:
            pil_image = pil_image.convert("L").convert("RGB")
        if rng.random() < 0.25:
            pil_image.save(file := io.BytesIO(), "JPEG", quality=int(rng.integers(50, 96)))
            pil_image = Image.open(file)
        return np.asarray(pil_image)


def resize_labelled_image(image: Frame, label: Mask, shape: tuple[int, ...]) -> tuple[Frame, Mask]:
    """Both at another size. The label is interpolated, so that thin lines keep their width."""
    foreground, scored = (
        resize_image(part * np.uint8(255), shape, Image.Resampling.HAMMING) > 120
        for part in (label == FOREGROUND, is_scored(label))
    )
    label = np.select([foreground, scored], [FOREGROUND, BACKGROUND], OUTSIDE_ROI).astype(np.uint8)
    return resize_image(image, shape, Image.Resampling.BICUBIC), label
