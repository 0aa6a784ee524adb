"""The largest inputs that are accepted. Each is checked before memory is allocated."""

from pathlib import Path

from jaxdist.errors import JaxdistError

MAX_FRAME_PIXELS = 8192 * 8192
MAX_IMAGE_PIXELS = 16384 * 16384
MAX_CONFIG_BYTES = 2**20
MAX_MODEL_BYTES = 2 * 2**30
"""For a model file, a saved state, or the weights that a config asks for."""


def check_pixel_limit(name: object, shape: tuple[int, ...], limit: int) -> None:
    if shape[0] * shape[1] > limit:
        raise JaxdistError(
            f"{name}: is {shape[1]}x{shape[0]}, over the limit of {limit // 10**6} megapixels"
        )


def check_file_size_limit(path: Path, limit: int) -> None:
    if path.stat().st_size > limit:
        raise JaxdistError(f"{path}: is larger than the limit of {limit // 2**20} MiB")
