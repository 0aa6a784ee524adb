from contextlib import ExitStack

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxdist import JaxdistError
from jaxdist.io.atomic import write_atomically
from jaxdist.io.prefetch import prefetch_items
from jaxdist.io.results import lock_directory, open_output_directory, write_numbered_images

MASK = np.zeros((2, 2), np.uint8)


def yield_then_fail(*items):
    yield from items
    raise JaxdistError("broken")


def list_names(directory):
    return sorted(path.name for path in directory.iterdir() if path.name != ".jaxdist")


def test_overwriting_removes_old_masks_only_after_writing_the_new_ones(tmp_path):
    (tmp_path / "notes.png").touch()
    write_numbered_images(tmp_path, [(1, MASK), (2, MASK)], overwrite=False)
    with pytest.raises(JaxdistError, match="broken"):
        write_numbered_images(tmp_path, yield_then_fail(), overwrite=True)
    assert list_names(tmp_path) == ["bin000001.png", "bin000002.png", "notes.png"]
    write_numbered_images(tmp_path, [(7, MASK)], overwrite=True)
    assert list_names(tmp_path) == ["bin000007.png", "notes.png"]


@given(st.lists(st.sampled_from(["write", "edit", "remove", "sweep", "reopen"]), max_size=12))
def test_no_sequence_of_operations_loses_an_edit(tmp_path_factory, operations):
    path, edited_text = tmp_path_factory.mktemp("out") / "a.csv", None
    with ExitStack() as stack:
        for index, operation in enumerate(["reopen", *operations]):
            if operation == "reopen":
                stack.close()
                directory = stack.enter_context(open_output_directory(path.parent))
            elif operation == "write":
                directory.write_bytes("a.csv", b"%d" % index)
                assert (
                    path.with_name("a.new.csv" if edited_text else "a.csv").read_text()
                    == f"{index}"
                )
            elif operation == "edit":
                path.write_text(edited_text := f"edit {index}")
            elif operation == "remove":
                directory.remove_files(["a.csv"])
            else:
                directory.mark_stale()
                directory.remove_stale_files()
            if edited_text:
                assert path.read_text() == edited_text
            elif operation in ("remove", "sweep"):
                assert not path.exists()


def test_two_runs_cannot_share_a_directory(tmp_path):
    with lock_directory(tmp_path), pytest.raises(JaxdistError, match="another run"):
        write_numbered_images(tmp_path, [(1, MASK)], overwrite=True)


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (path := tmp_path / "file").write_text("old")
    with pytest.raises(JaxdistError, match="No space"), write_atomically(path) as temp_path:
        temp_path.write_text("half")
        raise OSError(28, "No space left on device")
    assert (list_names(tmp_path), path.read_text()) == (["file"], "old")


def test_prefetching_yields_the_items_before_an_error():
    items = []
    with pytest.raises(JaxdistError, match="broken"):
        items.extend(prefetch_items(yield_then_fail(*range(9))))
    assert items == list(range(9))
