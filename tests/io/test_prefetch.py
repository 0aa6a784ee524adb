import os

import pytest

from jaxdist.io.prefetch import map_parallel


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("worker_count", [0, pytest.param(2, marks=pytest.mark.slow)])
def test_map_parallel_preserves_order(worker_count):
    squares, process_ids = zip(
        *map_parallel(worker_count, lambda n: (n * n, os.getpid()), range(20)), strict=True
    )
    assert list(squares) == [n * n for n in range(20)]
    assert (os.getpid() in process_ids) == (worker_count == 0)
