"""JAX's threads do not survive a fork, so a computation in the child process would hang."""

import os
from functools import cache

from jaxdist.errors import JaxdistError

_get_first_process_id = cache(os.getpid)


def is_forked_process() -> bool:
    """Whether this process was forked from one that had already called this function."""
    return os.getpid() != _get_first_process_id()


def require_unforked_process() -> None:
    if is_forked_process():
        raise JaxdistError(
            "this process was forked after a model was loaded, and JAX would hang in it; "
            'start processes with multiprocessing.get_context("spawn")'
        )
