import os

import hypothesis
import jax
import numpy as np
import pytest

import jaxdist
from jaxdist.synthesis.scenes import SceneConditions, synthesize_scene
from tests.helpers import SHAPE, write_scene

hypothesis.settings.register_profile(
    "quick", derandomize=True, max_examples=20, deadline=None, database=None
)
hypothesis.settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Commands under test share compiled code with each other, and not with the user."""
    base = tmp_path_factory.getbasetemp()
    directory = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cache"
    os.environ["XDG_CACHE_HOME"] = str(directory)
    jax.config.update("jax_compilation_cache_dir", str(directory / "tests"))
    jax.config.update("jax_compilation_cache_max_size", 2**30)  # With a limit, JAX takes a lock.
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)


@pytest.fixture(scope="session")
def model():
    return jaxdist.load_model("default")


@pytest.fixture(scope="session")
def clip():
    """A synthetic scene's frames and masks."""
    conditions = SceneConditions(objects=("walker", "walker", "blob"), sway=0, waves=4)
    frames, masks = zip(
        *synthesize_scene(np.random.default_rng(3), 40, SHAPE, conditions), strict=True
    )
    return np.stack(frames), np.stack(masks)


@pytest.fixture(scope="session")
def scene(tmp_path_factory, clip):
    """That scene on disk, in CDnet's layout."""
    return write_scene(tmp_path_factory.mktemp("data") / "scene", *clip)
