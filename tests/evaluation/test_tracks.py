import pytest

import jaxdist
from jaxdist import JaxdistError


def write_boxes(path, rows, separator=",", **options):
    path.write_text("".join(separator.join(map(str, row)) + "\n" for row in rows), **options)
    return path


@pytest.mark.parametrize(
    "options", [{}, {"separator": " ", "encoding": "utf-8-sig", "newline": "\r\n"}]
)
def test_scores_match_a_worked_example(tmp_path, options):
    """Of 10 boxes, 2 are missed. The identity switches after 5, and 1 box is false."""
    truth = [(frame, 1, 3 * frame + 1, 1, 2, 2, 1) for frame in range(1, 11)]
    write_boxes(tmp_path / "gt.txt", [*truth, (1, 2, 50, 50, 9, 9, 0)], **options)
    rows = [(frame, 1 + (frame > 5), 3 * frame, 0, 2, 2) for frame in range(1, 9)]
    header = ("frame", "track", "x", "y", "width", "height")
    write_boxes(tmp_path / "tracks.csv", [header, *rows, (12, 7, 80, 80, 5, 5)])
    assert jaxdist.evaluate(tmp_path, tmp_path).mean == pytest.approx(
        {"mota": 0.6, "idf1": 10 / 19, "precision": 8 / 9, "recall": 0.8, "identity_switches": 1}
    )
    empty_path = write_boxes(tmp_path / "mot.txt", [])
    assert jaxdist.evaluate(empty_path, tmp_path / "gt.txt").mean["recall"] == 0


@pytest.mark.parametrize("rows", [[("a", "b")], [(1, 2, 3)], []])
def test_a_wrong_file_is_named(tmp_path, rows):
    predicted_path = write_boxes(tmp_path / "mot.txt", [(1, 1, 1, 1, 5, 5)])
    with pytest.raises(JaxdistError, match=r"gt\.txt: (cannot be read|holds no boxes)"):
        jaxdist.evaluate(predicted_path, write_boxes(tmp_path / "gt.txt", rows))
