import pytest

from tests.helpers import encode_video, make_box_scene


@pytest.fixture(scope="session")
def crossings():
    """In 12 seconds, a box crosses from 2 s to 3 s and from 8 s to 9 s."""
    crossing = list(range(5, 105, 4))
    return make_box_scene([None] * 50 + crossing + [None] * 125 + crossing + [None] * 75)


@pytest.fixture(scope="session")
def video(tmp_path_factory, crossings):
    return encode_video(
        tmp_path_factory.mktemp("video") / "yard.mp4", crossings[0], settings={"g": "25"}
    )
