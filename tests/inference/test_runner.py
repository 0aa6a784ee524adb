import jax
import pytest

from jaxdist.config.models import AdnnConfig
from jaxdist.inference.runner import ModelRunner
from jaxdist.models.storage import create_model


@pytest.mark.parametrize("kind", ["default", "adnn"])
@pytest.mark.slow
def test_step_is_compiled_once(model, clip, caplog, kind):
    if kind == "adnn":
        model = create_model(AdnnConfig(hidden=4, refinement="none"), jax.random.key(0))
    frames, runner = clip[0], ModelRunner(model)
    ModelRunner(model).step(frames[0])
    initializers = [
        lambda: runner.init_from_frame(frames[0]),
        lambda: runner.init_from_empty(frames[0]),
        lambda: runner.init_from_clip(frames),
        lambda: runner.import_state(runner.export_state(), frames[0].shape[:2]),
    ]
    updates = [lambda: None, lambda: runner.set_fps(7), runner.freeze, lambda: runner.freeze(False)]
    for initialize in initializers:
        for update in updates:
            initialize()
            for frame in frames[:2]:
                update()
                caplog.clear()
                with jax.log_compiles():
                    runner.step(frame)
                assert "Compiling" not in caplog.text


def test_set_fps_changes_the_current_state(model, clip):
    runner = ModelRunner(model, 25)
    runner.step(clip[0][0])
    runner.set_fps(4)
    assert (runner.fps, runner.export_state()["state.period"]) == (4, 0.25)


def test_freeze_replaces_the_state_only_on_a_change(model, clip):
    runner = ModelRunner(model)
    for _ in range(2):
        runner.init_from_frame(clip[0][0])
        runner.freeze()
        runner.step(clip[0][1])
        state = runner.state
        runner.freeze()
        assert runner.state is state and state.frozen
