"""Under test, the pure core's type and shape annotations are checked on every call."""

from beartype import BeartypeConf, beartype
from jaxtyping import install_import_hook

checked = beartype(conf=BeartypeConf(is_pep484_tower=True))
install_import_hook(
    [f"jaxdist.{name}" for name in ("distributions", "models")],
    "tests.checked",
)
