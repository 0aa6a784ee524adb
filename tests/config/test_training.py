import dataclasses
from pathlib import Path

import numpy as np
import pytest

from jaxdist import JaxdistError, OptimizerConfig, TrainingConfig, load_model
from jaxdist.config.models import ArithmeticConfig, DefaultConfig, ModelConfig
from jaxdist.config.schema import parse_value
from jaxdist.config.training import read_training_config
from tests.helpers import SHIPPED

CONFIGS = Path(__file__).parents[2] / "configs"


@pytest.mark.parametrize("path", sorted(CONFIGS.glob("*.toml")), ids=lambda path: path.stem)
def test_config_with_bom_and_crlf_is_read(path, tmp_path):
    copy = tmp_path / path.name
    copy.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert read_training_config(copy) == read_training_config(path)


@pytest.mark.parametrize("name", SHIPPED)
def test_shipped_models_have_their_configs_settings(name):
    assert load_model(name).config == read_training_config(CONFIGS / f"{name}.toml").model


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("stpes = 3", "unknown key 'stpes'; expected steps"),
        ("steps = 0", "steps must be at least 1, not 0"),
        ("steps = true", "steps must be a whole number"),
        ("steps = '3'", "steps must be a whole number"),
        ("optimizer = 3", "optimizer must be a table"),
        ("optimizer.learning_rate = nan", "optimizer.learning_rate must be at least 0"),
        ("optimizer.name = 'lion'", "optimizer.name must be one of muon, adam, sgd"),
        ("model.kind = 'vit'", "model.kind must be one of default, adnn"),
        ("model = {kind = 'adnn', history = 3}", "unknown key 'model.history'"),
        ("model = {kind = 'default', widths = []}", "model.widths must be a list"),
        ("model = {kind = 'default', thresholds = [5, 2]}", "model.thresholds must increase"),
        ("steps = ", "cannot be read as UTF-8 TOML.*line 1"),
        ("model = {kind = 'default', depths = [999999999]}", "model.depths must be at most 16"),
        pytest.param("#" * 2**20, "is larger than the limit of 1 MiB", id="large"),
        pytest.param("a = " + "[" * 5000, "cannot be read", id="deep"),
        ("# nothing", "holds no settings"),
    ],
)
def test_wrong_key_or_value_is_named(tmp_path, text, message):
    (path := tmp_path / "bad.toml").write_text(text + "\n")
    with pytest.raises(JaxdistError, match=f"bad.toml: {message}"):
        read_training_config(path)


NESTED_CONFIGS = [x for x in vars(TrainingConfig()).values() if dataclasses.is_dataclass(x)]
CONFIG_TYPES = {TrainingConfig, ArithmeticConfig, *map(type, NESTED_CONFIGS)}
CONFIG_TYPES.update(ModelConfig.types_by_kind.values())


@pytest.mark.parametrize("config_type", sorted(CONFIG_TYPES, key=str))
@pytest.mark.parametrize("value", ["invalid", -1, float("nan"), None, [-1]])
def test_every_field_is_validated_in_python(config_type, value):
    for field in dataclasses.fields(config_type):
        if field.name == "initial_model" and isinstance(value, str):
            continue  # Any string can name a file; `load_model` validates it.
        with pytest.raises(JaxdistError, match=f"{field.name} must be"):
            config_type(**{field.name: value})


def test_python_values_are_converted_to_the_field_types():
    actual = TrainingConfig(
        steps=np.int64(3),
        model=DefaultConfig(thresholds=np.array([2, 9]), widths=[4], depths=[1]),
        optimizer=OptimizerConfig(learning_rate=np.float32(0.5)),
    )
    model = DefaultConfig(thresholds=(2, 9), widths=(4,), depths=(1,))
    expected = TrainingConfig(steps=3, model=model, optimizer=OptimizerConfig(learning_rate=0.5))
    assert repr(actual) == repr(expected)


def test_optional_and_fixed_length_annotations_are_parsed():
    annotation = tuple[str, float | None]
    assert [parse_value(annotation, ["a", x]) for x in (1, None)] == [("a", 1.0), ("a", None)]
    with pytest.raises(JaxdistError, match="size must be a list of 2 values"):
        parse_value(annotation, ["a"], "size")
    with pytest.raises(JaxdistError, match="size has the unsupported type"):
        parse_value(set[int], [1], "size")
