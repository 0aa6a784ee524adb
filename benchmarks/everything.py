"""Every command and public function: cold and warm, at three sizes, against a baseline."""

import json
import multiprocessing
import os
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path
from typing import Any

import tyro

import jaxdist
from benchmarks.cases import FUNCTIONS, Case, create_commands, write_inputs
from benchmarks.common import get_peak_mib, measure_seconds, report_target, run_command
from jaxdist.tables import format_table

SCALES = 0.1, 1, 10
MAX_TIME_GROWTH, MAX_RATIO_GROWTH = 15, 2
"""At ten times the input size. Allocating large results slows the baseline too."""


def time_case(case: Case) -> dict[str, Any]:
    """In Python, cold is the first call in a process, with nothing compiled."""

    def measure_warm(function: Callable[[], object], first_seconds: float) -> float:
        return statistics.median(
            measure_seconds(function) for _ in range(1 if first_seconds > 2 else 5)
        )

    cold = measure_seconds(case.function)
    times = {"cold": cold, "warm": measure_warm(case.function, cold), "peak_mib": get_peak_mib()}
    first_seconds = measure_seconds(case.baseline)
    return times | {
        "baseline": first_seconds
        if first_seconds > 2
        else measure_warm(case.baseline, first_seconds),
        "baseline_name": case.baseline_name,
    }


def _generate_output_options(name: str, directory: Path) -> Iterator[dict[str, Path]]:
    temp_directory = Path(tempfile.mkdtemp(dir=directory))
    return ({} if name == "evaluate" else {"output": temp_directory / f"{n}.png"} for n in count())


def _get_command_name(name: str) -> str:
    return name.replace(",", "").split()[0]


def time_python_call(name: str, directory: Path, scale: float) -> dict[str, Any]:
    if name in FUNCTIONS:
        return time_case(FUNCTIONS[name](scale))
    (positional, options, *baseline), outputs = (
        create_commands(directory, scale)[name],
        _generate_output_options(name, directory),
    )

    def call_command() -> None:
        getattr(jaxdist, _get_command_name(name))(*positional, **options, **next(outputs))

    return time_case(Case(call_command, *baseline))


def time_command_line(name: str, directory: Path, scale: float) -> dict[str, float]:
    """Cold starts with an empty cache of compiled code. Both include starting Python."""
    (positional, options, *_), outputs = (
        create_commands(directory, scale)[name],
        _generate_output_options(name, directory),
    )
    os.environ["XDG_CACHE_HOME"], runs = tempfile.mkdtemp(dir=directory), []
    for _ in range(2):
        flags = [
            argument
            for option, value in (options | next(outputs)).items()
            for argument in (f"--{option}", *(value if isinstance(value, list) else [value]))
        ]
        runs.append(run_command(_get_command_name(name), *positional, *flags))
    return {"command_cold": runs[0][0], "command_warm": runs[1][0], "command_peak_mib": runs[1][1]}


def main(only: tuple[str, ...] = (), output: Path | None = None) -> None:
    """Print two tables. Each cell holds the result for each of the scales 0.1, 1 and 10.

    Args:
        only: Name prefixes of the cases to run.
        output: A JSON file for all the figures.
    """
    # A new process for each case isolates its compiled code and its peak memory.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["benchmarks.cases"])
    results: dict[str, list[dict[str, Any]]] = {}
    for scale in SCALES:
        with tempfile.TemporaryDirectory() as temp_directory:
            write_inputs(directory := Path(temp_directory), scale)
            for name in [*create_commands(directory, scale), *FUNCTIONS]:
                if name.startswith(only or ""):
                    print(f"{name} at scale {scale}", file=sys.stderr)
                    with context.Pool(1) as pool:
                        row = pool.apply(time_python_call, (name, directory, scale))
                    row |= {} if name in FUNCTIONS else time_command_line(name, directory, scale)
                    results.setdefault(name, []).append(
                        row | {"ratio": row["warm"] / row["baseline"]}
                    )
    if output:
        output.write_text(json.dumps(results, indent=1))
    print(format_results(results))
    superlinear = [
        name
        for name, rows in results.items()
        if len(rows) == 3
        and rows[2]["warm"] > MAX_TIME_GROWTH * rows[1]["warm"]
        and rows[2]["ratio"] > MAX_RATIO_GROWTH * rows[1]["ratio"]
    ]
    sys.exit(
        not report_target(
            f"time is linear in the input size; superlinear: {superlinear or 'none'}",
            not superlinear,
        )
    )


def format_results(results: dict[str, list[dict[str, Any]]]) -> str:
    def format_section(header: dict[str, str], names: list[str], unit: float) -> str:
        def format_cell(name: str, key: str) -> str:
            values = (row[key] * (unit if key == "warm" else 1) for row in results[name])
            return ", ".join(f"{x:.0f}" if x >= 10 else f"{x:.2g}" for x in values)

        rows = (
            [name, *(format_cell(name, key) for key in header), results[name][0]["baseline_name"]]
            for name in names
        )
        return format_table(["", *header.values(), "baseline"], rows)

    command_columns = {
        "command_cold": "command cold, s",
        "command_warm": "warm, s",
        "command_peak_mib": "MiB",
    }
    python_columns = {"cold": "Python cold, s", "warm": "warm, s", "ratio": "ratio"}
    function_columns = {"cold": "cold, s", "warm": "warm, ms", "peak_mib": "MiB", "ratio": "ratio"}
    return "\n\n".join(
        [
            format_section(
                command_columns | python_columns,
                [name for name in results if name not in FUNCTIONS],
                1,
            ),
            format_section(function_columns, [name for name in results if name in FUNCTIONS], 1000),
        ]
    )


if __name__ == "__main__":
    tyro.cli(main)
