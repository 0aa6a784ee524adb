import dataclasses
import json
from importlib.resources import files

import jax
import numpy as np
import pytest
import safetensors.numpy

from jaxdist import JaxdistError, load_model, save_model
from jaxdist.config.models import AdnnConfig, DdpdlConfig
from jaxdist.models.storage import compute_model_digest, create_model
from tests.helpers import SHIPPED

WEIGHTS = files("jaxdist.models") / "weights"


def test_model_round_trip(tmp_path):
    model = create_model(DdpdlConfig(widths=(4, 8), kernel=3, pool=2), jax.random.key(0))
    model.norms[0].mean[...] += 3
    save_model(model, tmp_path / "model")
    loaded = load_model(tmp_path / "model")
    assert loaded.config == model.config
    jax.tree.map(np.testing.assert_array_equal, jax.tree.leaves(loaded), jax.tree.leaves(model))


@pytest.mark.parametrize("name", SHIPPED)
def test_shipped_weights_are_small_and_have_a_card(name):
    assert (WEIGHTS / f"{name}.safetensors").stat().st_size < 2_000_000
    assert f"`{name}`" in (WEIGHTS / "MODEL_CARD.md").read_text()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 99}, "format 99; upgrade"),
        ({"task": "depth"}, "is a model for `depth`"),
        (
            {"config": {"kind": "default", "widths": [4, 4], "depths": [0, 1]}},
            "does not fit the settings",
        ),
        ({"config": {"kind": "default", "colour": 1}}, "unknown key 'model.colour'"),
    ],
)
def test_file_that_does_not_fit_is_refused(tmp_path, change, message):
    with safetensors.safe_open(WEIGHTS / "default.safetensors", "np") as file:
        header = json.loads(file.metadata()["jaxdist"]) | change
    weights = safetensors.numpy.load_file(WEIGHTS / "default.safetensors")
    safetensors.numpy.save_file(weights, tmp_path / "model", {"jaxdist": json.dumps(header)})
    with pytest.raises(JaxdistError, match=message):
        load_model(tmp_path / "model")


def test_other_files_and_names_are_refused(tmp_path):
    (tmp_path / "cut").write_bytes((WEIGHTS / "default.safetensors").read_bytes()[:9000])
    safetensors.numpy.save_file({"x": np.zeros(1)}, tmp_path / "foreign")
    for name in ("cut", "foreign"):
        with pytest.raises(JaxdistError, match=f"{name}: not a jaxdist model"):
            load_model(tmp_path / name)
    with pytest.raises(JaxdistError, match="defualt: neither a model file nor one of adnn, cracks"):
        load_model("defualt")


def test_sizes_over_the_limit_are_refused_before_they_are_allocated(tmp_path):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(2**31 + 1)
    with pytest.raises(JaxdistError, match="larger than the limit of 2048 MiB"):
        load_model(tmp_path / "huge")
    with pytest.raises(JaxdistError, match=r"would take .* MiB; the limit is 2048"):
        create_model(DdpdlConfig(widths=(10**6, 10**6)), jax.random.key(0))


def test_digest_depends_on_weights_and_settings_but_not_on_a_new_default():
    model = load_model("adnn")
    digests = {compute_model_digest(x) for x in (model, model.with_settings(clip_samples=9))}
    fields = [("new_setting", int, 3)]
    extended_type = dataclasses.make_dataclass("New", fields, bases=(AdnnConfig,), frozen=True)
    model.config = extended_type(**vars(model.config))
    assert len(digests) == 2 and compute_model_digest(model) in digests
    model.config = dataclasses.replace(model.config, new_setting=4)
    digests.add(compute_model_digest(model))
    model.output.bias[...] += 1
    assert len(digests | {compute_model_digest(model)}) == 4
