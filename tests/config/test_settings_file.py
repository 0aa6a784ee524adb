import importlib
from pathlib import Path

import pytest

import jaxdist
from jaxdist import JaxdistError
from jaxdist.commands.cli import main
from jaxdist.config.jobs import JobConfig

SETTINGS = """
inputs = ["a.mp4"]
output = "out"
save = ["events"]
model = "fast"
min-size = 9
stride = 5
start = 00:01:30
causal = true
empty = "empty.png"
ignore = ["clock=0,0 9,0 9,9", "masks/tree.png", [[0, 0], [9, 0], [9, 9]]]
line.gate = [[0, 9], [99, 9]]
"""


@pytest.fixture
def calls(tmp_path, monkeypatch):
    """The inputs, output and config of each `segment` call."""
    monkeypatch.chdir(tmp_path)
    Path("site").mkdir()
    calls, module = [], importlib.import_module("jaxdist.commands.segment")
    monkeypatch.setattr(module, "_segment_recordings", lambda *call: calls.append(call[:3]) or {})
    return calls


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_paths_are_relative_to_the_file_and_the_command_line_wins(calls, encoding, newline):
    Path("site/door.toml").write_text(SETTINGS, encoding, newline=newline)
    main(["segment", "--config", "site/door.toml", "--stride", "1"])
    jaxdist.segment("b.mp4", "other", config="site/door.toml", stride=1)
    expected = JobConfig(
        **{"config": "site/door.toml", "save": ("counts", "events"), "model": "fast"},
        **{"min_size": 9, "start": 90, "causal": True, "empty": "site/empty.png"},
        ignore=["clock=0,0 9,0 9,9", "site/masks/tree.png", [[0, 0], [9, 0], [9, 9]]],
        line="gate=0,9 99,9",
    )
    assert calls == [
        (["site/a.mp4"], Path("site/out"), expected),
        ("b.mp4", Path("other"), expected),
    ]


def test_a_repeated_flag_adds_to_the_first(calls):
    main(["segment", "a.mp4", "--watch", "a.png", "-o", "out", "--watch=b.png", "--watch", "c.png"])
    assert calls[0][2].watch == ("a.png", "b.png", "c.png")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sensitivty = 0.7", "unknown key 'sensitivty'; the nearest is 'sensitivity'"),
        ("on_event = 'ls'", "cannot run a program"),
        ("on-event = 'ls'", "cannot run a program"),
        ("causal = 'no'", "causal must be true or false"),
        ("stride = '2'", "stride must be a whole number"),
        ("empty = 3", "empty must be a path"),
        ("model = ''", "model must be a path"),
        ("watch = [['a.png']]", "watch must be a path"),
        ("watch = [[0, 0], [9, 0], [nan, 9]]", "watch must be a path"),
        ("save = 3", "save must be text"),
        ("unit = 3\npixel_size = 1", "unit must be text"),
        ("watch = 3", "watch must be"),
        ("line = 3", "line must be text"),
        ("line.gate = 3", "line 'gate=3'"),
        ("sensitivity = 2", "sensitivity must be at most 1"),
        ("save = ['event']", "save must be among"),
        ("start = 9\nend = 3", "must come after start"),
        ("pixel-size = 1", "go together"),
        ("start_time = 3", "start_time must be text"),
        ("stride = ", "cannot be read as UTF-8 TOML"),
    ],
)
def test_a_wrong_key_or_value_is_named(calls, text, message):
    Path("bad.toml").write_text(text)
    with pytest.raises(JaxdistError, match=f"^bad.toml: .*{message}"):
        jaxdist.segment("a.mp4", "out", config="bad.toml")


def test_an_invalid_argument_is_not_attributed_to_the_file(calls):
    Path("good.toml").write_text("stride = 2")
    with pytest.raises(JaxdistError, match=r"^stride must be at least 1"):
        jaxdist.segment("a.mp4", "out", config="good.toml", stride=0)


def test_paths_that_resemble_a_polygon_or_an_address_are_resolved(calls, monkeypatch):
    monkeypatch.setenv("HOME", "/home/user")
    Path("site/camera=1").touch()
    Path("site/12:00").mkdir()
    Path("site/door.toml").write_text(
        "inputs = ['12:00', '~/a.mp4']\nwatch = ['camera=1', 'camera=2']\noutput = 'out'"
    )
    jaxdist.segment(config="site/door.toml")
    assert calls[0][0] == ["site/12:00", "/home/user/a.mp4"]
    assert calls[0][2].watch == ["site/camera=1", "camera=2"]


def test_an_unquoted_start_time_is_read_as_text(calls):
    Path("door.toml").write_text("start_time = 2024-05-06 07:08:09+02:00")
    jaxdist.segment("a.mp4", "out", config="door.toml")
    assert calls[0][2].start_time == "2024-05-06T07:08:09+02:00"
