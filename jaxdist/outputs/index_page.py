"""Render the report of many files: a contact sheet of their events, and a table of the files."""

from collections.abc import Callable, Iterable, Sequence
from html import escape
from itertools import chain, repeat
from typing import Any, NamedTuple

from jaxdist.outputs.html import (
    MAX_PLAYER_COUNT,
    format_count,
    format_datetime,
    format_time,
    render_card,
    render_link,
    render_time_sources,
)
from jaxdist.video.frames import Gap


class FileSummary(NamedTuple):
    """One job's results. Paths are relative to the summary."""

    input: str
    directory: str
    """It ends with a slash."""
    error: str | None
    events: Sequence[dict[str, Any]] = ()
    missing: Sequence[dict[str, Any]] = ()
    seconds: float | None = None
    began: str | None = None
    time_source: str | None = None
    report: str | None = None

    def get_status(self) -> str:
        if self.error or self.missing:
            return "failed" if self.error else "damaged"
        return "events" if self.events else "empty"

    def get_record(self) -> dict[str, Any]:
        """Its entry in events.json."""
        names = "input", "directory", "seconds", "began", "time_source", "error"
        record = {name: getattr(self, name) for name in names}
        return record | {"status": self.get_status(), "event_count": len(self.events)}


def render_index(
    files: Sequence[FileSummary],
    read_thumbnails: Callable[[FileSummary], Iterable[str]],
    video: str | None,
) -> str:
    event_count = sum(len(file.events) for file in files)
    cards = (
        render_card(
            event,
            thumbnail,
            file.input,
            _render_name(file) + "<br>",
            has_player=event_count <= MAX_PLAYER_COUNT,
        )
        for file in files
        if file.events
        for event, thumbnail in zip(
            file.events, chain(read_thumbnails(file), repeat("")), strict=False
        )
    )
    groups = {
        "Failed or damaged": [x for x in files if x.error or x.missing],
        "With events": [x for x in files if x.get_status() == "events"],
        "Without events": [x for x in files if x.get_status() == "empty"],
    }
    links = [
        f'<a href="#{i}">{name}: {len(x)}</a>' for i, (name, x) in enumerate(groups.items()) if x
    ]
    links += [render_link(video, "Play all the events")] if video else []
    tables = (_render_table(i, name, x) for i, (name, x) in enumerate(groups.items()) if x)
    return f"""
<section>
<h1>{format_count(event_count, "event")} in {format_count(len(files), "file")}</h1>
<nav>{" ".join(links)}</nav>
{render_time_sources(file.time_source for file in files)}
<div class="events">{"".join(cards)}</div>
{"".join(tables)}
</section>
"""


def _render_table(index: int, title: str, files: Sequence[FileSummary]) -> str:
    header = "<tr><th>File<th>Start<th>Time source<th>Length<th>Events<th>"
    rows = "".join(map(_render_row, files))
    return f'<h2 id="{index}">{title}</h2><table>{header}{rows}</table>'


def _render_row(file: FileSummary) -> str:
    gaps = (Gap(x["start"], x["end"] or float("inf"), x["cause"]) for x in file.missing)
    cells = (
        format_datetime(file.began) if file.began else "",
        file.time_source or "",
        "" if file.seconds is None else format_time(file.seconds),
        "" if file.seconds is None else str(len(file.events)),
        file.error or ", ".join(f"Missing: {gap}" for gap in gaps),
    )
    return f"\n<tr><td>{_render_name(file)}" + "".join(f"<td>{escape(cell)}" for cell in cells)


def _render_name(file: FileSummary) -> str:
    return render_link(file.report, file.input) if file.report else escape(file.input)
