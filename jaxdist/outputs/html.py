"""Render reports: one HTML file, with embedded images and no scripts."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from importlib.resources import files
from itertools import cycle
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np

from jaxdist.analysis.events import Event
from jaxdist.video.frames import Gap

Series = tuple[str, list[tuple[Any, Any]]]
"""A label, and a step function as (time, value) points."""

_SERIES_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
MAX_PLAYER_COUNT = 500
"""Chromium allows 1,000 players on a page. With more events, a thumbnail links to its clip."""
_TIME_SOURCE_NOTES = {
    "container": "the container, whose time may be local or UTC, and of the start or the end",
    "container end time": "the container's end time, less the length",
    "file name": "the file name",
    "start_time option": "--start-time",
    "clock": "this computer's clock",
}


class ReportData(NamedTuple):
    """Its field names are stored keys. Images are base64 JPEGs."""

    title: str
    time_range: tuple[float, float]
    events: Sequence[Event]
    gaps: Sequence[Gap]
    records: Sequence[dict[str, Any]]
    """The rows of events.json."""
    thumbnails: Sequence[str]
    activity: Sequence[tuple[float, float]]
    """Times, each with the foreground fraction."""
    heatmap: str
    max_heat: float
    """The largest fraction of frames in which one pixel was foreground."""
    trajectories: str
    line_counts: Sequence[Series]
    zone_occupancy: Sequence[Series]
    began: str | None
    time_sources: Sequence[str | None]
    video: str | None
    """The name of the summary video."""


def render_page(title: str, sections: Sequence[str]) -> bytes:
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; media-src 'self' file:; style-src 'unsafe-inline'">
<title>Motion in {escape(title)}</title>
<style>{files(__package__).joinpath("report.css").read_text()}</style>
<main>{"".join(sections)}</main>
</html>
""".encode(errors="replace")


def render_section(data: ReportData, link_prefix: str = "") -> str:
    events, (start, end) = data.events, data.time_range
    event_seconds = sum(event.end - event.start for event in events)
    cards = (
        render_card(
            record | {"clip": record["clip"] and link_prefix + record["clip"]},
            thumbnail,
            data.title,
            has_player=len(events) <= MAX_PLAYER_COUNT,
        )
        for record, thumbnail in zip(data.records, data.thumbnails, strict=True)
    )
    origin = f" Time 0 is {escape(format_datetime(data.began))}." if data.began else ""
    video = f" {render_link(link_prefix + data.video, 'Play them all')}" if data.video else ""
    gaps = "".join(f'<p class="missing">Missing: {escape(str(gap))}</p>' for gap in data.gaps)
    return f"""
<section>
<h1>{escape(data.title)}</h1>
<p>{format_count(len(events), "event")}, lasting {format_time(event_seconds)} in all,
between {format_time(start)} and {format_time(end)}.{origin}{video}</p>
{render_time_sources(data.time_sources)}
{gaps}
<figure class="activity"><h2>Activity</h2>{_render_activity(data)}</figure>
{_render_series("Line counts", data.line_counts, data)}
{_render_series("Zone occupancy", data.zone_occupancy, data)}
<div class="overview">
<figure><h2>Trajectories</h2>{_render_image(data.trajectories, "Trajectories")}
<figcaption>Each colour is one track.</figcaption></figure>
<figure><h2>Heat map</h2>{_render_image(data.heatmap, "Heat map")}
<figcaption>The brightest pixels were foreground in {data.max_heat:.0%} of frames.
</figcaption></figure>
</div>
<div class="events">{"".join(cards)}</div>
</section>
"""


def render_card(
    event: Mapping[str, Any],
    thumbnail: str,
    input_name: str,
    heading: str = "",
    *,
    has_player: bool,
) -> str:
    """`event` is a row of events.json, and `heading` is HTML."""
    number, clip = escape(str(event["event"])), event["clip"]
    preview = _render_image(thumbnail, f"Event {number} at its peak") if thumbnail else ""
    url = quote(clip or "", errors="surrogateescape")
    if clip and has_player:
        preview = f"""<video controls preload="none" src="{url}"
 poster="data:image/jpeg;base64,{escape(thumbnail)}"></video>"""
    elif clip:
        preview = f'<a href="{url}">{preview}</a>'
    date, location = "", ""
    if start := event.get("start_datetime"):
        date = f'<time datetime="{escape(start)}">{escape(format_datetime(start))}</time><br>'
    if event.get("file") not in (None, input_name):
        location = f"<br>From {format_time(event['offset'])} in {escape(event['file'])}"
    link = f" {render_link(clip, 'Open')}" if clip else ""
    return f"""
<figure class="event">{preview}
<figcaption>{heading}{date}<b>{number}.</b> {format_time(event["start"])} to \
{format_time(event["end"])}{link}<br>
Peak at {format_time(event["peak"])}, {event["peak_share"]:.1%} of the frame{location}
</figcaption></figure>"""


def render_time_sources(sources: Iterable[str | None]) -> str:
    notes = [_TIME_SOURCE_NOTES.get(source, source) for source in dict.fromkeys(sources) if source]
    return f"<p>Dates and times are from {escape('; or '.join(notes))}.</p>" if notes else ""


def render_link(path: str, text: str) -> str:
    return f'<a href="{quote(path, errors="surrogateescape")}">{escape(text)}</a>'


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def format_datetime(text: str) -> str:
    """
    >>> format_datetime("2024-03-05T21:30:07.480+01:00")
    '2024-03-05T21:30:07+01:00'
    """
    return re.sub(r"\.\d+", "", text)


def format_time(seconds: float) -> str:
    """
    >>> format_time(3723.46), format_time(59.99)
    ('1:02:03.5', '0:01:00.0')
    """
    minutes, tenths = divmod(round(10 * seconds), 600)
    return f"{minutes // 60}:{minutes % 60:02d}:{tenths / 10:04.1f}"


def _render_activity(data: ReportData) -> str:
    max_fraction = max((fraction for _, fraction in data.activity), default=0)
    bands = "".join(
        f'<rect class="{css_class}" x="{_get_x(x.start, data)}" '
        f'width="{max(_get_x(x.end, data) - _get_x(x.start, data), 1):.1f}" height="100"/>'
        for css_class, intervals in (("event", data.events), ("gap", data.gaps))
        for x in intervals
    )
    # A square-root scale keeps small objects visible beside a large one.
    points = [(time, math.sqrt(fraction / (max_fraction or 1))) for time, fraction in data.activity]
    caption = f"""The foreground fraction of the frame, on a square-root scale up to
{max_fraction:.1%}. Events are shaded."""
    return _render_chart(f'{bands}<path d="{_format_steps(points, data)}V100"/>', caption, data)


def _render_series(title: str, series: Sequence[Series], data: ReportData) -> str:
    max_value = max((value for _, points in series for _, value in points), default=0)
    paths, legend = "", ""
    for (label, points), colour in zip(series, cycle(_SERIES_COLOURS)):
        steps = _format_steps([(time, value / (max_value or 1)) for time, value in points], data)
        paths += f'<path class="series" style="stroke: {colour}" d="{steps}"/>'
        legend += f'<span class="legend" style="border-color: {colour}">{escape(label)}</span> '
    chart = _render_chart(paths, f"{legend} The scale runs from 0 to {max_value}.", data)
    return f"<figure><h2>{title}</h2>{chart}</figure>" if series else ""


def _render_chart(content: str, caption: str, data: ReportData) -> str:
    ticks = "".join(
        f"<span>{format_time(time)}</span>" for time in np.linspace(*data.time_range, 5)
    )
    return f"""<svg viewBox="0 0 1000 100" preserveAspectRatio="none" role="img">{content}</svg>
<div class="ticks">{ticks}</div><figcaption>{caption}</figcaption>"""


def _format_steps(points: Sequence[tuple[float, float]], data: ReportData) -> str:
    """An SVG path for a step function with values from 0 to 1."""
    steps = "".join(f"H{_get_x(time, data)}V{100 - 96 * value:.1f}" for time, value in points)
    return f"M0 100{steps}H1000"


def _get_x(time: float, data: ReportData) -> float:
    start, end = data.time_range
    return round(1000 * (min(time, end) - start) / (end - start), 1)


def _render_image(jpeg: str, alt_text: str) -> str:
    return f'<img alt="{alt_text}" src="data:image/jpeg;base64,{escape(jpeg)}">'
