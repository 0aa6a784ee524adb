"""Render the region editor: one HTML file with its style, script and images inlined."""

import hashlib
import json
from base64 import b64encode
from collections.abc import Mapping
from html import escape
from importlib.resources import files
from io import BytesIO
from string import Template
from typing import Any

import numpy as np
import tomli_w
from PIL import Image

from jaxdist.analysis.regions import rasterise_region, to_region_list
from jaxdist.config.shapes import is_polygon_text, parse_named_shapes, parse_shape
from jaxdist.io.images import Frame

_EDITABLE_KEYS = {"watch", "ignore", "line", "zone", "pixel_size", "unit"}
_SCRIPT_NAMES = "settings.js", "view.js", "editor.js"
"""Concatenated into one module, in this order."""


def render_editor(
    title: str, background: Frame, settings: Mapping[str, Any], settings_name: str
) -> bytes:
    """The page starts from `settings`, and downloads them as the file `settings_name`."""
    shapes, mask_urls = _list_shapes(settings, background.shape[:2])
    other_settings = {key: value for key, value in settings.items() if key not in _EDITABLE_KEYS}
    data = {
        "shapes": shapes,
        "maskUrls": mask_urls,
        "pixelSize": settings.get("pixel_size"),
        "unit": settings.get("unit", ""),
        "otherSettings": tomli_w.dumps(other_settings),
        "settingsName": settings_name,
    }
    style, script = _read_source("editor.css"), "\n".join(map(_read_source, _SCRIPT_NAMES))
    page = Template(_read_source("editor.html")).substitute(
        title=escape(title),
        settings_name=escape(settings_name),
        width=background.shape[1],
        height=background.shape[0],
        background_url=_encode_data_url(background, "jpeg", quality=90),
        data=json.dumps(data).replace("<", r"\u003c"),  # So that no text can end the element.
        style=style,
        style_hash=_compute_csp_hash(style),
        script=script,
        script_hash=_compute_csp_hash(script),
    )
    return page.encode(errors="replace")


def _list_shapes(
    settings: Mapping[str, Any], frame_shape: tuple[int, ...]
) -> tuple[list[dict[str, Any]], dict[str, str]]:
    """The shapes, and each mask's image by its path. A mask has a `path` and no points."""
    shapes: list[dict[str, Any]] = []
    mask_urls = {}
    for kind in ("watch", "ignore"):
        for region in to_region_list(settings.get(kind)):
            if isinstance(region, list):
                shapes.append({"kind": kind, "name": "", "points": region})
            elif is_polygon_text(region):
                shapes.append({"kind": kind, **parse_shape(region, kind)._asdict()})
            else:
                pixels = np.zeros((*frame_shape, 2), np.uint8)  # Black, with the mask as alpha.
                pixels[rasterise_region(region, frame_shape, kind), 1] = 255
                mask_urls[region] = _encode_data_url(pixels, "png")
                shapes.append({"kind": kind, "name": "", "points": [], "path": region})
    for kind in ("line", "zone"):
        named_shapes = parse_named_shapes(settings.get(kind, ()), kind)
        shapes += [{"kind": kind, **shape._asdict()} for shape in named_shapes]
    return shapes, mask_urls


def _read_source(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _encode_data_url(pixels: np.ndarray, image_format: str, **options: int) -> str:
    Image.fromarray(pixels).save(buffer := BytesIO(), image_format, **options)
    return f"data:image/{image_format};base64,{b64encode(buffer.getvalue()).decode()}"


def _compute_csp_hash(source: str) -> str:
    return f"sha256-{b64encode(hashlib.sha256(source.encode()).digest()).decode()}"
