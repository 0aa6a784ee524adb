"""G-LBM, the generative low-dimensional background model of Rezaei, Farnoosh and Ostadabbas."""

import math
from functools import partial
from itertools import pairwise
from typing import ClassVar

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float, PRNGKeyArray, Scalar

from jaxdist.config.models import GlbmConfig
from jaxdist.models.ops.unet import unpack_blocks

Frames = Float[Array, "frames height width 3"]
Codes = Float[Array, "frames latent"]
_leaky_relu = partial(jax.nn.leaky_relu, negative_slope=0.2)


class Glbm(nnx.Module):
    """A VAE from frames to their backgrounds. Both are RGB from 0 to 1, of `config.size`."""

    weight_keys: ClassVar = {
        "encoder_convs": "shrink",
        "encoder_dense": "compress",
        "decoder_dense": "expand",
        "decoder_convs": "grow",
    }

    def __init__(self, config: GlbmConfig, *, rngs: nnx.Rngs) -> None:
        self.config = config
        channels = (3, *config.widths)
        init = nnx.initializers.variance_scaling(2, "fan_avg", "normal")
        sizes = (math.prod(config.sizes[-1]) * channels[-1], *config.dense)

        def make_dense(widths: tuple[int, ...]) -> nnx.List:
            return nnx.List(
                nnx.Linear(a, b, kernel_init=init, rngs=rngs) for a, b in pairwise(widths)
            )

        self.encoder_convs = nnx.List(
            nnx.Conv(a, b, (4, 4), 2, padding="VALID", kernel_init=init, rngs=rngs)
            for a, b in pairwise(channels)
        )
        self.encoder_dense = make_dense(sizes)
        self.heads = nnx.Linear(sizes[-1], 2 * config.latent, rngs=rngs)
        self.decoder_dense = make_dense((config.latent, *sizes[::-1]))
        self.decoder_convs = nnx.List(
            _TransposedConv(a, b, rngs) for a, b in pairwise(channels[::-1])
        )

    def __call__(self, frames: Frames) -> Frames:
        """Each frame's background, decoded from its mean code."""
        return jax.nn.sigmoid(self.decode(self.encode(frames)[0]))

    def encode(self, frames: Frames) -> tuple[Codes, Codes]:
        """The posterior's means and log-variances."""
        x = frames - 0.5
        for convolve in self.encoder_convs:
            x = _leaky_relu(convolve(x))
        x = x.reshape(len(x), -1)
        for layer in self.encoder_dense:
            x = _leaky_relu(layer(x))
        mean, log_variance = jnp.split(jnp.tanh(self.heads(x)), 2, axis=-1)
        return mean, log_variance

    def decode(self, codes: Codes) -> Frames:
        """The backgrounds' logits."""
        x = codes
        for layer in self.decoder_dense:
            x = layer(_leaky_relu(x) if layer is not self.decoder_dense[0] else x)
        x = x.reshape(len(x), *self.config.sizes[-1], -1)
        sizes = self.config.sizes[-2::-1]
        for convolve, (height, width) in zip(self.decoder_convs, sizes, strict=True):
            x = convolve(_leaky_relu(x))
            # Restore the row or column that the encoder's stride dropped.
            if x.shape[1:3] != (height, width):
                missing = (0, height - x.shape[1]), (0, width - x.shape[2])
                x = jnp.pad(x, [(0, 0), *missing, (0, 0)], "edge")
        return x

    def compute_losses(
        self,
        key: PRNGKeyArray,
        clips: Float[Array, "clips length height width 3"],
        moving: Bool[Array, "clips length height width"],
    ) -> dict[str, Scalar]:
        """The four terms, each for one frame, and their weighted sum as `loss`."""
        config, frames = self.config, clips.reshape(-1, *clips.shape[2:])
        mask = moving.reshape(*frames.shape[:3], 1)
        mean, log_variance = self.encode(frames)
        logits = self.decode(mean + jnp.exp(log_variance / 2) * jax.random.normal(key, mean.shape))
        # The binary cross-entropy, without `log1p`, which a CPU does not vectorise.
        errors = jnp.maximum(logits, 0) - logits * frames - jnp.log(jax.nn.sigmoid(jnp.abs(logits)))
        codes = jnp.stack([mean, log_variance]).reshape(2, *clips.shape[:2], -1)
        kl = jax.vmap(lambda m, v: compute_clique_kl(m, v, config.precision, config.coupling))
        totals = {
            "reconstruction": jnp.sum(errors * ~mask),
            "kl": kl(*codes).sum(),
            "sparsity": jnp.sum(jnp.abs(frames - jax.nn.sigmoid(logits)) * mask),
            "rank": compute_nuclear_norm(codes).sum(),
        }
        terms = {name: total / len(frames) for name, total in totals.items()}
        penalties = config.sparsity * terms["sparsity"] + config.rank * terms["rank"]
        return {"loss": terms["reconstruction"] + terms["kl"] + penalties, **terms}


def compute_clique_kl(
    mean: Codes, log_variance: Codes, precision: float, coupling: float
) -> Scalar:
    """KL from a diagonal posterior over one clip's codes to the graph prior.

    The clip's `k` frames form a clique, whose Laplacian is `L = k I - 1`. Each latent dimension has
    the prior precision `precision * I + 2 * coupling * L`; the paper's, `2 L`, is singular.
    """
    k, latent = mean.shape
    trace = (precision + 2 * coupling * (k - 1)) * jnp.exp(log_variance).sum()
    distance = precision * jnp.sum(mean**2) + 2 * coupling * k * jnp.sum((mean - mean.mean(0)) ** 2)
    log_determinant = math.log(precision) + (k - 1) * math.log(precision + 2 * coupling * k)
    return (trace + distance - latent * (k + log_determinant) - log_variance.sum()) / 2


def compute_nuclear_norm(matrices: Float[Array, "*batch rows columns"]) -> Float[Array, "*batch"]:
    """The sum of the singular values.

    Without the vectors in the result, the gradient is `U @ V.T`, which divides by nothing and so
    stays finite where singular values repeat or vanish.
    """
    return jnp.linalg.svdvals(matrices).sum(axis=-1)


class _TransposedConv(nnx.Module):
    """4x4 with stride 2, as the equal and faster dense layer from 2x2 windows to 2x2 blocks."""

    def __init__(self, inputs: int, outputs: int, rngs: nnx.Rngs) -> None:
        self.dense = nnx.Linear(4 * inputs, 4 * outputs, use_bias=False, rngs=rngs)
        self.bias = nnx.Param(jnp.zeros(outputs))

    def __call__(self, x: Float[Array, "frames _ _ _"]) -> Float[Array, "frames _ _ _"]:
        x = jnp.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)])
        windows = jnp.concatenate([x[:, :-1, :-1], x[:, :-1, 1:], x[:, 1:, :-1], x[:, 1:, 1:]], -1)
        return jax.vmap(unpack_blocks)(self.dense(windows)) + self.bias[...]
