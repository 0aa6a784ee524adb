import errno
import os
import random
import signal
import subprocess
import time
from pathlib import Path

import pytest
from PIL import Image

import jaxdist
from jaxdist import JaxdistError
from jaxdist.inference import streaming
from jaxdist.outputs.journal import Journal
from tests.helpers import COMMAND, encode_video, read_tree
from tests.jobs.test_outputs import ALL_OUTPUTS, SHAPES


@pytest.mark.parametrize(
    "fails_at", ["bin000068.png", "bin000140.png", "0002400000.mp4", "objects.json", "event002.mp4"]
)
@pytest.mark.slow
def test_after_a_full_disk_the_job_continues(tmp_path, video, monkeypatch, fails_at):
    monkeypatch.setattr(streaming, "CHECKPOINT_FRAME_COUNT", 30)
    options = {"save": [*ALL_OUTPUTS, "summary"], "end": 10, **SHAPES}
    jaxdist.segment(video, tmp_path / "uninterrupted", **options)
    replace = Path.replace

    def fail_with_enospc(temp_path, path):
        if path.name.endswith(fails_at):
            raise OSError(errno.ENOSPC, "No space left on device")
        return replace(temp_path, path)

    with monkeypatch.context() as patch, pytest.raises(JaxdistError, match="No space left"):
        patch.setattr(Path, "replace", fail_with_enospc)
        jaxdist.segment(video, tmp_path / "resumed", **options)
    assert not list(tmp_path.rglob("*.part"))
    written = (first := tmp_path / "resumed/bin000001.png").stat().st_mtime_ns
    jaxdist.segment(video, tmp_path / "resumed", **options)
    assert first.stat().st_mtime_ns == written
    assert read_tree(tmp_path / "resumed") == read_tree(tmp_path / "uninterrupted")


@pytest.mark.slow
def test_a_job_killed_at_ten_random_moments_ends_as_an_uninterrupted_one(tmp_path, crossings):
    videos = [encode_video(tmp_path / f"{name}.mp4", [*crossings[0]] * 4) for name in "ab"]
    command = [*COMMAND, "segment", *videos, "--save", *ALL_OUTPUTS, "-o"]
    subprocess.run([*command, tmp_path / "uninterrupted"], check=True)
    rng, out = random.Random(0), tmp_path / "killed"
    for count in [*sorted(rng.sample(range(1, 2400), 9)), 2400]:
        mask = out / "ab"[count > 1200] / f"bin{(count - 1) % 1200 + 1:06d}.png"
        with subprocess.Popen([*command, out], stderr=subprocess.PIPE) as process:
            while not mask.exists():
                assert process.poll() is None
                time.sleep(0.002)
            time.sleep(rng.uniform(0, 0.03))
            process.send_signal(rng.choice([signal.SIGKILL] * 3 + [signal.SIGINT]))
            process.communicate()
        assert process.returncode != 0
        for path in out.glob("*/bin*.png"):
            with Image.open(path) as image:
                image.verify()
    subprocess.run([*command, out], check=True)
    assert read_tree(out) == read_tree(tmp_path / "uninterrupted")


def test_files_are_synced_before_the_journal_counts_them(tmp_path, video, monkeypatch):
    monkeypatch.setattr(streaming, "CHECKPOINT_FRAME_COUNT", 30)
    synced_inodes, frame_counts, fsync, commit = set(), [], os.fsync, Journal.commit

    def record_fsync(descriptor):
        synced_inodes.add(os.fstat(descriptor).st_ino)
        fsync(descriptor)

    def check_commit(journal, checkpoint):
        paths = [tmp_path, *tmp_path.glob("bin*.png"), *tmp_path.glob(".jaxdist/work/*/*.mp4")]
        assert {path.stat().st_ino for path in paths} <= synced_inodes
        frame_counts.append(journal.frame_count)
        commit(journal, checkpoint)

    monkeypatch.setattr(os, "fsync", record_fsync)
    monkeypatch.setattr(Journal, "commit", check_commit)
    jaxdist.segment(video, tmp_path, save=["masks", "overlay"], end=3)
    assert frame_counts == [30, 60, 75]


def test_an_empty_file_left_by_a_power_cut_is_written_again(tmp_path, video):
    jaxdist.segment(video, tmp_path, end=1)
    expected = read_tree(tmp_path)
    (tmp_path / "bin000007.png").write_bytes(b"")
    jaxdist.segment(video, tmp_path, end=1)
    assert read_tree(tmp_path) == expected
