import pytest

from jaxdist.video.discovery import find_videos

FRAMES = [f"in{number:06d}.png" for number in range(12)]


@pytest.mark.parametrize(
    ("expected", "others"),
    [
        (["a/2.AVI", "a/10.AVI", "b.mp4"], ["a/2.THM", "._b.mp4", "b.JPG", "log.txt", ".x/c.mp4"]),
        (["IMAG0099.AVI"], [f"IMAG{number:04d}.JPG" for number in range(50)]),
        (["a.mp4"], ["out/a/fox.mp4", "old/.jaxdist/job.json", "old/clips/event001.mp4"]),
        (["clips/a.mp4"], ["$RECYCLE.BIN/b.mp4", "clips/a.LRV"]),
        (["input.mp4", "second.mp4"], []),
        (["input/a.mp4"], []),
        ([], [*FRAMES, "preview.mp4"]),
        ([], ["input.mp4"]),
        ([], ["input.mp4", "groundtruth/gt000001.png", "result.mp4"]),
        ([], ["input/in000001.jpg", "preview.mp4"]),
        ([], ["notes.txt"]),
    ],
)
def test_videos_are_found_unless_the_directory_is_one_recording(tmp_path, expected, others):
    for name in expected + others:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "cycle").symlink_to(tmp_path)
    assert find_videos(tmp_path, tmp_path / "out") == [tmp_path / name for name in expected]
