"""Tables as JSON, and as CSV that is safe to open in a spreadsheet."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from jaxdist.errors import translate_errors
from jaxdist.io.results import OutputDirectory

MEASUREMENTS_FILENAME = "measurements.csv"
Rows = Iterable[Iterable[object]]


def format_csv_lines(rows: Rows) -> Iterator[str]:
    writer = csv.writer(buffer := io.StringIO())
    for row in rows:
        writer.writerow(map(_format_cell, row))
        yield buffer.getvalue()
        buffer.truncate(buffer.seek(0))


def format_json_lines(columns: Sequence[str], rows: Rows) -> Iterator[str]:
    return (json.dumps(dict(zip(columns, row, strict=True))) for row in rows)


def write_csv(
    directory: OutputDirectory,
    name: str,
    columns: Sequence[str],
    lines: Iterable[str],
    *,
    has_text: bool = False,
) -> None:
    """A table that `has_text` gets a byte order mark, which Excel needs to read UTF-8."""
    encoding = "utf-8-sig" if has_text else "utf-8"
    with (
        directory.write_file(name) as path,
        path.open("w", newline="", encoding=encoding, errors="backslashreplace") as file,
    ):
        file.writelines(format_csv_lines([columns]))
        file.writelines(lines)


def write_json(
    directory: OutputDirectory, key: str, header: Mapping[str, object], lines: Iterable[str]
) -> None:
    """Write `KEY.json`: `header`, with `lines` as a list under `key`."""
    with directory.write_file(f"{key}.json") as path, path.open("w", encoding="ascii") as file:
        file.write(json.dumps({**header, key: []}).removesuffix("]}"))
        file.writelines(("\n", ",\n")[index > 0] + line for index, line in enumerate(lines))
        file.write("\n]}\n")


def read_csv(path: Path) -> list[dict[str, str]]:
    with (
        translate_errors(path, "cannot be read as CSV", OSError, ValueError, csv.Error),
        path.open(newline="", encoding="utf-8-sig") as file,
    ):
        rows = csv.DictReader(file, restval="", restkey="")
        return [{name: str(text).removeprefix("'") for name, text in row.items()} for row in rows]


def _format_cell(value: object) -> object:
    """Text that a spreadsheet would evaluate as a formula is prefixed with an apostrophe."""
    if isinstance(value, str):
        return "'" + value if re.match(r"[\s=+\-@']", value) else value
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.12g}" if isinstance(value, float) else value
