"""What a job's results depend on, to tell whether a directory holds the same job."""

import hashlib
import json
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from jaxdist.config.jobs import JobConfig
from jaxdist.video.sources import get_fingerprint

_OPTIONS_NOT_IN_IDENTITY = {
    *("config", "reconnect", "ca_file", "on_event", "distributed", "overwrite"),
    *("model", "watch", "ignore"),  # These are identified by their contents.
}


def build_identity(
    fingerprint: object,
    model_identity: str,
    config: JobConfig,
    region_mask: np.ndarray | None,
    *,
    is_live: bool = False,
) -> dict[str, Any]:
    """JSON values by option name. Options at their default are omitted, so more can be added."""
    identity = {
        field.name: getattr(config, field.name)
        for field in fields(config)
        if field.name not in _OPTIONS_NOT_IN_IDENTITY
        and getattr(config, field.name) != field.default
    }
    identity |= {"input": _hash_value(fingerprint), "model": model_identity}
    identity["save"] = sorted(config.save)
    if is_live:
        identity.pop("end", None)
    if config.empty:
        identity["empty"] = _hash_value(get_fingerprint(Path(config.empty)))
    if region_mask is not None:
        identity["regions"] = _hash_value(np.packbits(region_mask).tobytes())
    return json.loads(json.dumps(identity))


def _hash_value(value: object) -> str:
    return hashlib.sha256(json.dumps(value, default=bytes.hex).encode()).hexdigest()
