import json
import shlex
import signal
import sys

import psutil
import pytest

import jaxdist
from jaxdist import JaxdistError
from jaxdist.outputs import event_command
from jaxdist.outputs.event_command import ProcessPool
from tests.helpers import read_json
from tests.jobs.camera import PASSWORD, serve_camera
from tests.jobs.media_server import wait_until

OPTIONS = {"model": "fast", "causal": True}
_LOGGER_CODE = """
import json, os, sys
record = json.load(sys.stdin)
record["has_clip"] = os.path.exists(os.path.join(record["output"], record["clip"] or "none"))
record["end_so_far"] = json.load(open(os.path.join(record["output"], "events.json")))["end"]
print(json.dumps(record | {"arguments": sys.argv[2:]}), file=open(sys.argv[1], "a"))
"""


@pytest.fixture(autouse=True)
def pool(monkeypatch):
    monkeypatch.setattr(event_command, "_pool", pool := ProcessPool())
    monkeypatch.setattr(event_command, "_OVERLAP_SECONDS", 30)
    yield pool
    pool.close()


def make_command(log_path):
    return shlex.join([sys.executable, "-c", _LOGGER_CODE, str(log_path)])


def read_records(log_path):
    return [json.loads(line) for line in log_path.read_text().splitlines()]


@pytest.mark.slow
def test_each_event_of_a_file_is_sent_once_and_the_job_stays_the_same(tmp_path, video):
    output, command = tmp_path / "out", make_command(log_path := tmp_path / "log")
    for on_event in f"{command} $HOME ; 'a b'", command, None:
        jaxdist.segment(video, output, save="clips", on_event=on_event, **OPTIONS)
    extra = {"input": video.name, "output": str(output), "has_clip": True, "end_so_far": 12}
    extra["arguments"] = ["$HOME", ";", "a b"]
    events = read_json(output / "events.json")["events"]
    assert len(events) == 2 and read_records(log_path) == [extra | event for event in events]


@pytest.mark.slow
def test_a_resumed_job_sends_only_the_remaining_events(tmp_path, video, monkeypatch):
    options = OPTIONS | {"save": "events", "on_event": make_command(tmp_path / "log")}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(ProcessPool, "is_stalled", lambda _: signal.default_int_handler(2, None))
        jaxdist.segment(video, tmp_path / "out", **options)
    jaxdist.segment(video, tmp_path / "out", **options)
    assert [x["event"] for x in read_records(tmp_path / "log")] == [1, 2]


@pytest.mark.parametrize("command", ["", "no-such-program x", "'unclosed", __file__, ["true"]])
def test_a_bad_command_is_refused_before_the_input_is_opened(tmp_path, command):
    with pytest.raises(JaxdistError, match="on_event"):
        jaxdist.segment(tmp_path / "absent.mp4", tmp_path / "out", on_event=command)


@pytest.mark.slow
def test_a_hung_program_is_limited_and_killed(tmp_path, video, pool, monkeypatch, caplog):
    monkeypatch.setattr(event_command, "_MAX_PROCESS_COUNT", 1)
    monkeypatch.setattr(event_command, "_FINAL_WAIT_SECONDS", 0.2)
    children = set(psutil.Process().children())
    [job] = jaxdist.segment(video, tmp_path, on_event="sleep 600", **OPTIONS).jobs.values()
    [child] = set(psutil.Process().children()) - children
    assert len(job.events) == 2 and "not run for the last 1 events" in caplog.text
    pool.close()
    wait_until(lambda: not child.is_running())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["sleep", "600"], "was killed after"),
        (["false"], "ended with status 1"),
        (["/no/such/program"], "could not be started"),
    ],
)
def test_a_failure_is_only_logged(pool, monkeypatch, caplog, arguments, message):
    monkeypatch.setattr(event_command, "_TIMEOUT_SECONDS", 0.2 if "killed" in message else 60)
    pool.start_process(arguments, bytes(2**20), "hook")
    wait_until(lambda: f"hook {message}" in caplog.text and pool.can_start())


@pytest.mark.slow
def test_a_live_job_sends_events_as_they_end(tmp_path, crossings):
    output, log_path = tmp_path / "out", tmp_path / "log"
    options = OPTIONS | {"save": "clips", "gap": 0.3}
    with serve_camera(crossings[0][:100]) as camera:
        [job] = jaxdist.segment(camera.url, output, end=5, **options).jobs.values()
        for end in 14, 5:
            jaxdist.segment(camera.url, output, end=end, on_event=make_command(log_path), **options)
    records, events = read_records(log_path), read_json(output / "events.json")["events"]
    assert job.events and [x["event"] for x in records] == [
        x["event"] for x in events[len(job.events) :]
    ]
    assert all(x["has_clip"] for x in records) and PASSWORD not in log_path.read_text()
    assert records[0]["end_so_far"] < records[0]["end"] + 8
