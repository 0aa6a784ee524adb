"""Optax optimisers from their settings."""

import jax
import optax

from jaxdist.config.training import OptimizerConfig


def make_optimizer(config: OptimizerConfig, steps: int) -> optax.GradientTransformation:
    rate: optax.ScalarOrSchedule = config.learning_rate
    if config.schedule == "cosine":
        rate = optax.warmup_cosine_decay_schedule(0, config.learning_rate, steps // 33, steps)
    decay = config.weight_decay
    if config.name == "muon":
        # With `consistent_rms`, Muon's steps are the size of Adam's, so one rate serves both.
        rule = optax.contrib.muon(
            rate,
            weight_decay=decay,
            consistent_rms=0.2,
            muon_weight_dimension_numbers=_get_muon_axes,
        )
    elif config.name == "adam":
        rule = optax.adamw(rate, weight_decay=decay, mask=_select_kernels)
    else:
        rule = optax.chain(optax.add_decayed_weights(decay, _select_kernels), optax.sgd(rate, 0.9))
    if config.clip_norm:
        return optax.chain(optax.clip_by_global_norm(config.clip_norm), rule)
    return rule


def _select_kernels(parameters: optax.Params) -> optax.Params:
    return jax.tree.map(lambda weights: weights.ndim > 1, parameters)


def _get_muon_axes(parameters: optax.Params) -> optax.Params:
    """Dense and convolution kernels, seen as matrices. Muon leaves the rest to Adam."""

    def get_axes(weights: jax.Array) -> optax.contrib.MuonDimensionNumbers | None:
        inputs = tuple(range(weights.ndim - 1))
        is_matrix = weights.ndim in (2, 4) and weights.shape[-1] > 1
        return optax.contrib.MuonDimensionNumbers(inputs, len(inputs)) if is_matrix else None

    return jax.tree.map(get_axes, parameters)
