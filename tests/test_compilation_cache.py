import os

import pytest
from jax._src.lru_cache import LRUCache

from jaxdist.compilation_cache import enable_compilation_cache


@pytest.fixture
def default_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / name)
    return tmp_path / "jaxdist"


def open_command_cache():
    enable_compilation_cache()
    max_size = int(os.environ.get("JAX_COMPILATION_CACHE_MAX_SIZE", -1))
    return LRUCache(os.environ["JAX_COMPILATION_CACHE_DIR"], max_size=max_size)


@pytest.mark.parametrize("name", ["jaxdist", "shared"])
def test_python_and_the_command_share_a_directory(default_directory, name):
    os.environ["JAX_COMPILATION_CACHE_DIR"] = directory = str(default_directory.with_name(name))
    for key in "ab":
        LRUCache(directory, max_size=-1).put(f"python-{key}", b"1")
        open_command_cache().put(f"command-{key}", b"2")
    assert open_command_cache().get("python-b") == b"1"
    assert LRUCache(directory, max_size=-1).get("command-b") == b"2"
    assert ("JAX_COMPILATION_CACHE_MAX_SIZE" in os.environ) == (name == "jaxdist")


def test_default_directory_evicts_entries_that_python_wrote(default_directory):
    default_directory.mkdir()
    with (default_directory / "python-cache").open("wb") as file:
        file.truncate(256 * 2**20)
    open_command_cache().put("command", b"1")
    assert [path.name for path in default_directory.glob("*-cache")] == ["command-cache"]
