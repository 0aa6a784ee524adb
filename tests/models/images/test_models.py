from pathlib import Path

import jax
import numpy as np
import pytest
from flax import nnx

import jaxdist
from benchmarks.photographs import draw_curve, draw_fundus, draw_wall
from jaxdist.config.models import HistogramImageConfig
from jaxdist.config.training import read_training_config
from jaxdist.inference import tiling
from jaxdist.models.storage import create_model
from tests.helpers import compute_f_measure

KEY = jax.random.key(0)


@pytest.mark.parametrize(("name", "least"), [("cracks", 0.9), ("cracks-rposp", 0.5)])
@pytest.mark.slow
def test_jitted_and_vmapped_calls_find_the_crack(name, least):
    model, covers = jaxdist.load_model(name), [draw_curve((97, 131), 7, a)[0] for a in (0.4, 2)]
    together = jax.jit(jax.vmap(model, (None, 0)))(KEY, np.stack([draw_wall(x) for x in covers]))
    np.testing.assert_allclose(together[1], model(KEY, draw_wall(covers[1])), atol=2e-2)
    assert compute_f_measure(together > 0.5, np.stack(covers) > 0.5) > least


@pytest.mark.slow
def test_vessel_model_accepts_a_large_image():
    image, vessels, _ = draw_fundus(900)
    assert compute_f_measure(jaxdist.load_model("vessels")(KEY, image) > 0.5, vessels) > 0.8


@pytest.mark.parametrize(("task", "count"), [("vessels", 33_861_074), ("cracks", 3_471_362)])
def test_paper_size_networks_have_their_parameters(task, count):
    config = read_training_config(Path(__file__).parents[3] / f"configs/{task}-rposp-paper.toml")
    model = nnx.eval_shape(lambda: create_model(config.model, KEY))
    assert sum(weights.size for weights in jax.tree.leaves(model)) == count
    image = np.zeros((9, 8, 3), np.uint8)
    assert jax.eval_shape(lambda model: model(KEY, image), model).shape == (9, 8)


@pytest.mark.slow
def test_tiles_leave_no_seam(monkeypatch):
    model = create_model(HistogramImageConfig(radii=(3,), widths=(8, 8), depths=(0, 1)), KEY)
    image = draw_wall(draw_curve((384, 512), 9, 0.5)[0])
    monkeypatch.setattr(tiling, "_TILE_SIZES", (256,))
    whole = 255 * np.asarray(model(KEY, image))
    assert whole.std() > 5
    np.testing.assert_allclose(tiling.predict_tiled(model, image), whole, atol=1.5)
