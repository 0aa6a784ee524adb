"""The one Optax loop, its checkpoints and each model's objective."""
