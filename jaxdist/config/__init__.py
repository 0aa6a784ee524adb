"""Every setting and its default, as frozen dataclasses. No JAX."""
