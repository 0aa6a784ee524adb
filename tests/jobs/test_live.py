import math
import shutil
import signal
import sqlite3
import subprocess
import threading
import time
import traceback
from contextlib import closing
from functools import partial
from itertools import islice
from urllib.parse import quote

import numpy as np
import pytest

import jaxdist
from jaxdist import JaxdistError
from jaxdist.commands.cli import main
from jaxdist.config.jobs import JobConfig
from jaxdist.outputs import events
from jaxdist.video import receiver
from jaxdist.video.frames import Gap, merge_gaps
from jaxdist.video.live import open_live_source
from jaxdist.video.receiver import MAX_DELAY_SECONDS
from jaxdist.video.recordings import open_recording
from jaxdist.video.sources import SourceFailure
from tests.helpers import COMMAND, encode_video, read_json, read_masks, read_tree
from tests.jobs.camera import PASSWORD, serve_camera, split_transport_stream
from tests.jobs.media_server import assert_continuous, encode_h264, make_indexed_frames


@pytest.fixture
def camera(crossings):
    """A box crosses every fourth second."""
    with serve_camera(crossings[0][:100]) as server:
        yield server


def get_gaps(items):
    return merge_gaps(item for item in items if isinstance(item, Gap))


@pytest.mark.slow
def test_a_slow_reader_stays_within_the_maximum_delay(camera, caplog):
    with open_live_source(camera.url, JobConfig()) as source:
        start_time, frames = time.monotonic(), []
        for frame in islice(source.read_frames(), 8):
            assert time.monotonic() - start_time - frame.time < MAX_DELAY_SECONDS + 0.5
            frames.append(frame)
            time.sleep(0.5)
    assert frames[0].number == 1 and frames[-1].number > 12
    assert f"dropped {frames[-1].number - 8} frames" in caplog.text


def test_a_short_pause_of_the_reader_loses_no_frame(camera, caplog):
    with open_live_source(camera.url, JobConfig(end=1.5)) as source:
        numbers = [time.sleep(1.1 * (x.number == 5)) or x.number for x in source.read_frames()]
    assert numbers == [*range(1, len(numbers) + 1)] and numbers[10:] and not caplog.text


def test_the_queue_is_bounded_in_bytes(camera, monkeypatch):
    monkeypatch.setattr(receiver, "_MAX_QUEUE_BYTES", 3 * 96 * 128 * 3)
    with open_live_source(camera.url, JobConfig()) as source:
        numbers = [time.sleep(x.number == 1) or x.number for x in islice(source.read_frames(), 2)]
    assert numbers[1] > 8


@pytest.mark.slow
@pytest.mark.parametrize("max_queue_bytes", [2**28, 2**20])
def test_bursts_lose_no_frame_and_keep_their_spacing(
    tmp_path, camera, monkeypatch, max_queue_bytes
):
    monkeypatch.setattr(receiver, "_MAX_QUEUE_BYTES", max_queue_bytes)
    content = encode_h264(tmp_path / "a.ts", make_indexed_frames(500)).read_bytes()
    camera.bursts = split_transport_stream(content, 3 * 25)
    with open_live_source(camera.url, JobConfig(end=6)) as source:
        frames = [time.sleep(0.01) or x for x in source.read_frames()]
    assert_continuous(frames, min_count=140)


@pytest.mark.slow
def test_it_reconnects_and_then_gives_up(camera):
    camera.connections, items = [40, 40], []
    with (
        open_live_source(camera.url, JobConfig(reconnect=1)) as source,
        pytest.raises(SourceFailure),
    ):
        items.extend(source.read_frames())
    first, last = get_gaps(items)
    assert last.start >= first.end > first.start and last.end == math.inf
    assert first.cause == last.cause == "connection lost"


@pytest.mark.parametrize("cause", ["stalled", "too slow"])
@pytest.mark.slow
def test_an_unobserved_interval_is_a_gap(camera, cause):
    items = []
    with open_live_source(camera.url, JobConfig(end=4.5)) as source:
        for item in source.read_frames():
            items.append(item)
            if len(items) == 5 and cause == "stalled":
                camera.is_stalled = True
                threading.Timer(1.6, setattr, (camera, "is_stalled", False)).start()
            elif len(items) == 5:
                time.sleep(1.6 + MAX_DELAY_SECONDS)
    [gap] = get_gaps(items)
    assert (gap.end - gap.start, gap.cause) == (pytest.approx(1.6, abs=0.5), cause)


@pytest.mark.parametrize("is_stalled", [False, True])
@pytest.mark.slow
def test_end_is_honoured_while_the_camera_is_down(camera, is_stalled):
    camera.connections = [10_000 if is_stalled else 35]
    with open_live_source(camera.url, JobConfig(end=2.5, reconnect=math.inf)) as source:
        camera.is_stalled = is_stalled
        [gap] = get_gaps(source.read_frames())
    assert gap.start < 1.5 and gap.end == 2.5


@pytest.mark.parametrize(
    "address",
    [
        f"admin:{PASSWORD}@127.0.0.1:9/stream",
        f"rtsp//admin:{PASSWORD}@127.0.0.1:9/stream",
        f"rtsp:admin:{PASSWORD}@127.0.0.1:9",
        f"rtps://admin:{PASSWORD}@127.0.0.1:9",
        f" rtsp://admin:{PASSWORD}@127.0.0.1:9",
        f"admin:/{PASSWORD}@127.0.0.1:9",
        f"127.0.0.1:9/video.cgi?user=admin&secret={PASSWORD}",
        f"127.0.0.1:9/user=admin_password={PASSWORD}_channel=1",
    ],
)
def test_a_mistyped_url_is_not_printed(tmp_path, capfd, address):
    output = str(tmp_path / "out.png")
    for arguments in (
        ["segment", address],
        ["segment", address, "other.mp4"],
        ["segment", "a.mp4", f"--stride={address}"],
        ["segment", "a.mp4", "--model", address],
        ["cracks", address],
        ["suggest", address],
    ):
        with pytest.raises(SystemExit) as stop:
            main([*arguments, "-o", output])
        assert stop.value.code and PASSWORD not in f"{stop.value.code}{capfd.readouterr()}"


@pytest.mark.parametrize("password", ["p@ss#1", "a/b?c:d@e", "100% +ü&[x]"])
@pytest.mark.parametrize("encode", [str, partial(quote, safe="")])
def test_a_password_may_hold_reserved_characters(camera, password, encode):
    camera.password = password
    url = camera.url.replace(PASSWORD, encode(password), 1)
    with open_live_source(url, JobConfig()) as source:
        assert source.info.name == f"http://127.0.0.1:{camera.server_port}"


@pytest.mark.slow
def test_pruning_and_archiving_results_does_not_disturb_a_live_job(tmp_path, camera):
    options = {"save": ["masks", "clips"], "gap": 0.3, "padding": 0.1}
    jaxdist.segment(camera.url, output := tmp_path / "out", end=5, **options)
    (output / "bin000001.png").unlink()
    (output / "events.csv").write_text("notes")
    shutil.move(output / "clips", tmp_path / "archive")
    kept = {name: data for name, data in read_tree(output).items() if name.endswith(("png", "csv"))}
    [job] = jaxdist.segment(camera.url, output, end=5, **options).jobs.values()
    assert kept.items() < read_tree(output).items()
    assert len((output / "events.new.csv").read_text().splitlines()) == 1 + len(job.events)
    clip_paths = [*tmp_path.glob("archive/*"), *output.glob("clips/*")]
    assert sorted(int(path.stem[5:]) for path in clip_paths) == [*range(1, len(job.events) + 1)]


@pytest.mark.slow
def test_a_checkpoint_formats_only_new_events(tmp_path, camera, monkeypatch):
    options = {"save": "events", "gap": 0, "padding": 0, "min_length": 0}
    jaxdist.segment(camera.url, tmp_path, end=0.2, **options)
    with closing(sqlite3.connect(tmp_path / ".jaxdist/work/journal.sqlite")) as journal, journal:
        journal.execute("delete from bursts")
        rows = [(n / 10_000 * 3, (n + 0.3) / 10_000 * 3, 0, 1, 0.1, None) for n in range(3000)]
        journal.executemany("insert into bursts values (?, ?, ?, ?, ?, ?)", rows)
    row_counts, format_lines = [], events.format_csv_lines
    monkeypatch.setattr(
        events, "format_csv_lines", lambda rows: row_counts.append(len(rows)) or format_lines(rows)
    )
    jaxdist.segment(camera.url, tmp_path, end=4.5, **options)
    assert row_counts[0] == 3000 and len(row_counts) > 3 and max(row_counts[1:]) < 20
    assert len(read_json(tmp_path / "events.json")["events"]) > 3000


@pytest.mark.slow
def test_a_cold_cache_leaves_no_unobserved_interval(tmp_path, camera, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    options = ["--save", "masks", "events", "--end", "3", "--freeze", "1"]
    subprocess.run([*COMMAND, "segment", camera.url, "-o", tmp_path, *options], check=True)
    numbers = sorted(int(path.stem[3:]) for path in tmp_path.glob("bin*.png"))
    assert len(numbers) > 25 > np.diff(numbers).max()
    assert read_json(tmp_path / "events.json")["missing"] == []


@pytest.mark.slow
def test_a_lost_connection_ends_where_the_next_run_starts(tmp_path, camera):
    camera.connections = [10_000]
    jaxdist.segment(camera.url, tmp_path / "warm-up", save="events", end=0.1)
    camera.connections = [60]
    with pytest.raises(JaxdistError, match="connection was lost; the results so far"):
        jaxdist.segment(camera.url, tmp_path, save="events", reconnect=0)
    camera.connections = [10_000]
    [job] = jaxdist.segment(camera.url, tmp_path, save="events", end=1).jobs.values()
    [gap] = job.gaps
    assert read_json(tmp_path / "events.json")["end"] == pytest.approx(gap.end + 1, abs=0.3)


@pytest.mark.slow
def test_a_recording_loses_no_frames(tmp_path, camera, clip):
    camera.recording = encode_video(tmp_path / "a.mp4", clip[0], movflags="faststart").read_bytes()
    jaxdist.segment(camera.url, tmp_path / "served")
    jaxdist.segment(tmp_path / "a.mp4", tmp_path / "local", causal=True)
    assert (read_masks(tmp_path / "served") != read_masks(tmp_path / "local")).mean() < 1e-3


def test_no_message_holds_the_password(tmp_path, camera, capfd):
    camera.connections, out, texts = [], str(tmp_path / "out"), []
    for arguments in (
        ["segment", camera.url, "-o", out],
        ["segment", camera.url, camera.url, "-o", out],
        ["segment", "-o", out, "--stride", camera.url],
        ["background", camera.url, "-o", f"{out}.png"],
        ["suggest", camera.url, "-o", out],
    ):
        with pytest.raises(SystemExit) as stop:
            main(arguments)
        texts.append(f"{stop.value.code}{capfd.readouterr()}")
    url = camera.url
    with pytest.raises(JaxdistError, match="401") as error:
        jaxdist.segment(url, out)
    texts.append("".join(traceback.format_exception(error.value)))
    assert all("127.0.0.1" in text and PASSWORD not in text for text in texts)


@pytest.mark.slow
def test_a_live_job_writes_results_as_it_runs_ends_on_ctrl_c_and_continues(tmp_path, camera):
    camera.connections = [100, *camera.connections]
    command = [*COMMAND, "segment", camera.url, "-o", tmp_path, "--gap", "0.5"]
    command += ["--save", "report", "clips", "overlay", "objects"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        try:
            deadline = time.time() + 120
            while not (tmp_path / "clips/event002.mp4").exists():
                assert process.poll() is None and time.time() < deadline
                time.sleep(0.1)
        finally:
            process.send_signal(signal.SIGINT)
        printed = process.communicate()[0]
    assert process.returncode == 0
    earlier, length = (
        read_json(tmp_path / "events.json"),
        open_recording(tmp_path / "overlay.mp4").length,
    )
    second = earlier["events"][1]
    assert second["end"] - second["start"] == pytest.approx(2, abs=0.5)
    assert open_recording(tmp_path / second["clip"]).times[-1] >= 1.5

    subprocess.run([*command, "--end", "5"], check=True)
    later = read_json(tmp_path / "events.json")
    assert later["events"][1] == second and len(later["events"]) > len(earlier["events"])
    assert later["missing"][-1]["cause"] == "not running"
    assert open_recording(tmp_path / "overlay.mp4").length > length
    assert not any(PASSWORD.encode() in x for x in [printed, *read_tree(tmp_path).values()])
