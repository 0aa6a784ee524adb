"""Format metrics as a table or as JSON."""

import json
import math
import statistics
from collections.abc import Mapping
from dataclasses import dataclass

from jaxdist.tables import format_table


@dataclass(frozen=True)
class Evaluation:
    """Each scene's metrics. It prints as a table, or as JSON, where an undefined one is null."""

    scenes: Mapping[str, Mapping[str, float]]
    as_json: bool = False

    @property
    def mean(self) -> dict[str, float]:
        """Each metric's mean over the scenes where it is defined."""
        rows = list(self.scenes.values())
        columns = {key: [row[key] for row in rows if not math.isnan(row[key])] for key in rows[0]}
        return {key: statistics.fmean(values or [math.nan]) for key, values in columns.items()}

    def __str__(self) -> str:
        if self.as_json:
            scenes = {name: _replace_non_finite(scores) for name, scores in self.scenes.items()}
            return json.dumps({"scenes": scenes, "mean": _replace_non_finite(self.mean)}, indent=2)
        rows = [*self.scenes.items(), *([("mean", self.mean)] if len(self.scenes) > 1 else [])]
        return format_table(["scene", *self.mean], ([name, *row.values()] for name, row in rows))


def _replace_non_finite(scores: Mapping[str, float]) -> dict[str, float | None]:
    return {name: value if math.isfinite(value) else None for name, value in scores.items()}
