import jax
import numpy as np
import pytest
from flax import nnx

import jaxdist
from jaxdist.config.models import DdpdlConfig, GlbmConfig
from jaxdist.models.storage import create_model
from tests.helpers import SHIPPED
from tests.pure_functions import CASES, CLIPS, FRAMES, KEY

PURE_PACKAGES = ("distributions", "models.ops", "models.pixelwise", "models.images")
each_function = pytest.mark.parametrize(("function", "arguments"), CASES.values(), ids=CASES)


def require_lowering(function, *arguments):
    text = jax.export.export(jax.jit(function), platforms=["cuda", "tpu"])(*arguments).mlir_module()
    assert "callback" not in text


def test_every_pure_function_has_a_case():
    members = {name: getattr(jaxdist, name) for name in jaxdist.__all__}
    modules = {name: x.__module__.partition(".")[2] for name, x in members.items() if callable(x)}
    pure = {name for name, package in modules.items() if package.startswith(PURE_PACKAGES)}
    assert pure - CASES.keys() == {"check_gradients", "StillModel"}


@each_function
@pytest.mark.slow
def test_plain_jitted_and_vmapped_agree(function, arguments):
    plain = [function(*example) for example in zip(*arguments, strict=True)]
    jitted = [jax.jit(function)(*example) for example in zip(*arguments, strict=True)]
    mapped = jax.jit(jax.vmap(function))(*arguments)
    for leaf, (first, *others) in enumerate(
        zip(*map(jax.tree.leaves, (mapped, *plain, *jitted)), strict=True)
    ):
        np.testing.assert_allclose(
            np.stack(others), np.concatenate([first] * 2), atol=1e-5, err_msg=str(leaf)
        )


@each_function
def test_wrong_shape_is_explained(function, arguments):
    with pytest.raises(jaxdist.JaxdistError, match=r"\(\)"):
        function(*(np.asarray(argument.flat[0]) for argument in arguments))


@each_function
def test_functions_lower_for_accelerators(function, arguments):
    require_lowering(function, *(argument[0] for argument in arguments))


@pytest.mark.slow
@pytest.mark.parametrize("name", [*SHIPPED, DdpdlConfig(widths=(4, 4)), GlbmConfig()], ids=str)
def test_models_and_their_gradients_lower_for_accelerators(name):
    model = jaxdist.load_model(name) if isinstance(name, str) else create_model(name, KEY)
    graph, parameters, rest = nnx.split(model, nnx.Param, ...)
    clip = np.tile(CLIPS[0], (1, 8, 8, 1))

    def run(model):
        if model.config.task == "background":
            small = jax.numpy.asarray(clip[None, :, :62, :78]) / 255
            return model.compute_losses(KEY, small, small[..., 0] > 0.5)["loss"]
        if model.config.task != "segment":
            return model(KEY, FRAMES[0])
        states = model.init(KEY, clip[0]), model.init_from_clip(KEY, clip)
        return [model.step(state, clip[1])[1] for state in states]

    require_lowering(lambda parameters: run(nnx.merge(graph, parameters, rest)), parameters)
    if model.config.task != "segment":
        total = jax.grad(lambda parameters: run(nnx.merge(graph, parameters, rest)).sum())
        require_lowering(total, parameters)
