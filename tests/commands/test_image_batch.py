import csv

import jax
import numpy as np
import pytest
from PIL import Image

import jaxdist
from benchmarks.photographs import draw_curve, draw_fundus, draw_wall
from jaxdist import JaxdistError
from jaxdist.commands.cli import main
from tests.helpers import compute_f_measure

COVER, LENGTH = draw_curve((200, 240), 8, 0.5, 6)
CRACKED, PLAIN = draw_wall(COVER), draw_wall(np.zeros_like(COVER))


def save_image(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    image.save(path, **options)
    return path


def read_pixels(path):
    return np.asarray(Image.open(path))


def test_a_crack_is_traced_and_measured_in_the_users_unit(tmp_path):
    photos = save_image(tmp_path / "a.png", CRACKED), save_image(tmp_path / "=b.png", PLAIN)
    out, options = tmp_path / "out", "--overlay --probability --pixel-size 0.5 --unit mm"
    main(["cracks", *map(str, photos), "-o", str(out), *options.split()])
    cracked, plain = csv.DictReader((out / "measurements.csv").open(encoding="utf-8-sig"))
    assert (cracked["cracked"], plain["cracked"], plain["mask"]) == ("true", "false", "'=b.png")
    for column, pixels in {"length": LENGTH, "mean_width": 8}.items():
        assert float(cracked[column]) == pytest.approx(pixels / 2, rel=0.1)
    mask = read_pixels(out / "a.png")
    assert float(cracked["area_share"]) == pytest.approx(mask.mean() / 255, rel=1e-4)
    np.testing.assert_array_equal(mask > 0, read_pixels(out / "probability/a.png") > 127)
    assert read_pixels(out / "overlay/a.jpg").shape == CRACKED.shape


def test_every_way_of_saving_gives_the_same_mask(tmp_path):
    image, grey, exif = Image.fromarray(CRACKED), CRACKED[..., 0], Image.Exif()
    exif[0x0112] = 6
    forms = {
        "clean.png": image,
        "grey.BMP": grey,
        "palette.gif": image.quantize(),
        "alpha.png": image.convert("RGBA"),
        "plain.ppm": image,
        "deep.png": grey * np.uint16(257),
        "twelve.tif": grey * np.uint16(16),
    }
    for name, image in forms.items():
        save_image(tmp_path / "in" / name, image)
    for name in ("turned.jpg", "tagged.tiff"):
        save_image(
            tmp_path / "in" / name,
            np.rot90(CRACKED),
            exif=exif,
            **{"quality": 95} if "jpg" in name else {},
        )
    rows = jaxdist.cracks(tmp_path / "in", tmp_path / "out").rows
    assert len(rows) == 9
    for row in rows:
        assert (
            compute_f_measure(
                read_pixels(tmp_path / "out" / row["mask"]), read_pixels(tmp_path / "out/clean.png")
            )
            > 0.97
        )


def test_a_bad_image_is_named_and_equal_stems_keep_their_own_masks(tmp_path):
    photos = {"x/a.png": CRACKED, "y/A.jpg": PLAIN, "y/a-2.png": CRACKED}
    for name, image in photos.items():
        save_image(tmp_path / name, image)
    (tmp_path / "x/0.jpg").write_bytes(b"not a picture")
    with pytest.raises(JaxdistError, match=r"0\.jpg: cannot be read"):
        jaxdist.cracks([tmp_path / "x", tmp_path / "y"], tmp_path / "out")
    masks = {path.name: read_pixels(path).any() for path in (tmp_path / "out").glob("*.png")}
    assert masks == {"a.png": True, "A-3.png": False, "a-2.png": True}
    assert len((tmp_path / "out/measurements.csv").read_text().splitlines()) == 4


def test_nothing_is_overwritten_unasked_and_an_input_never(tmp_path):
    photo = save_image(tmp_path / "a.png", CRACKED)
    with pytest.raises(JaxdistError, match="is an input"):
        jaxdist.cracks(photo, tmp_path, overwrite=True)
    jaxdist.cracks(tmp_path, tmp_path / "out", probability=True)
    with pytest.raises(JaxdistError, match="exists already"):
        jaxdist.cracks(photo, tmp_path / "out")
    assert len(jaxdist.cracks(tmp_path, tmp_path / "out", overwrite=True).rows) == 1
    assert not (tmp_path / "out/probability/a.png").exists()
    np.testing.assert_array_equal(read_pixels(photo), CRACKED)


def test_mixed_sizes_share_compiled_code(tmp_path, caplog):
    jaxdist.cracks(save_image(tmp_path / "a.png", CRACKED), tmp_path / "first")
    for index, (height, width) in enumerate([(1, 1), (57, 230), (199, 33)]):
        save_image(tmp_path / f"in/{index}.png", CRACKED[:height, :width])
    with jax.log_compiles():
        jaxdist.cracks(tmp_path / "in", tmp_path / "out")
    assert "Compiling jit(probability)" not in caplog.text
    assert read_pixels(tmp_path / "out/1.png").shape == (57, 230)


def test_a_model_for_another_task_is_refused(tmp_path):
    with pytest.raises(JaxdistError, match="vessels: is a model for `vessels`, not for `cracks`"):
        jaxdist.cracks(save_image(tmp_path / "a.png", CRACKED), tmp_path / "out", model="vessels")
    with pytest.raises(JaxdistError, match="not for `segment`"):
        jaxdist.Subtractor("cracks")


@pytest.mark.parametrize(("model", "min_score"), [("vessels", 0.8), ("vessels-rposp", 0.7)])
@pytest.mark.slow
def test_vessels_are_traced_and_scored_in_drives_layout(tmp_path, model, min_score):
    image, vessels, disc = draw_fundus(400, margin=60)
    save_image(tmp_path / "test/images/01_test.tif", image)
    save_image(tmp_path / "test/1st_manual/01_manual1.gif", vessels)
    save_image(tmp_path / "test/2nd_manual/01_manual2.gif", np.uint8(3 + 250 * vessels))
    save_image(tmp_path / "test/mask/01_test_mask.gif", disc)
    out = tmp_path / "out"
    [row] = jaxdist.vessels(tmp_path / "test", out, model=model, probability=True, field=True).rows
    mask, field = read_pixels(out / "01_test.png") > 0, read_pixels(out / "field/01_test.png") > 0
    assert compute_f_measure(field, disc) > 0.99
    assert row["area_share"] == mask.sum() / field.sum()
    scores = jaxdist.evaluate(out, tmp_path / "test").mean
    assert scores["dice"] == pytest.approx(compute_f_measure(mask[disc], vessels[disc]))
    assert scores["accuracy"] == pytest.approx(np.mean(mask[disc] == vessels[disc]))
    assert scores["dice"] > min_score
    assert scores["auc"] > 0.97


def test_classification_is_scored_from_the_table(tmp_path):
    photos = {"Positive/1": CRACKED, "Positive/2": PLAIN, "Negative/1": PLAIN}
    for name, image in photos.items():
        save_image(tmp_path / f"set/{name}.png", image)
    jaxdist.cracks(tmp_path / "set", tmp_path / "out")
    expected = {"accuracy": 2 / 3, "precision": 1, "recall": 0.5, "f_measure": 2 / 3}
    assert jaxdist.evaluate(tmp_path / "out", tmp_path / "set").mean == pytest.approx(expected)


def test_a_label_without_a_mask_is_named(tmp_path):
    for name in ("out/a", "truth/a", "truth/b"):
        save_image(tmp_path / f"{name}.png", COVER > 0.5)
    with pytest.raises(JaxdistError, match=r"no mask to go with b\.png"):
        jaxdist.evaluate(tmp_path / "out", tmp_path / "truth")


def compute_dice(tmp_path, model, labels):
    jaxdist.cracks(tmp_path / "photos", tmp_path / "out", model=model, overwrite=True)
    return jaxdist.evaluate(tmp_path / "out", tmp_path / labels).mean["dice"]


@pytest.mark.slow
def test_a_model_is_trained_on_photographs_beside_their_labels(tmp_path):
    save_image(tmp_path / "photos/a.jpg", CRACKED)
    save_image(tmp_path / "photos/a.png", COVER > 0.5)
    config = tmp_path / "small.toml"
    config.write_text(
        'steps = 80\nbatch = 4\n[model]\nkind = "rposp"\nside = 3\nwindows = [21]\nhidden = 16\n'
        "[optimizer]\nlearning_rate = 0.03\n[patches]\nsize = 64\nstep = 4"
    )
    model = jaxdist.train(config, tmp_path / "photos", tmp_path / "model").model
    assert compute_dice(tmp_path, model, "photos") > 0.8


@pytest.mark.slow
def test_finetuning_teaches_a_users_wider_labels(tmp_path):
    photo = save_image(tmp_path / "photos/a.png", CRACKED)
    save_image(tmp_path / "labels/a.png", draw_curve(COVER.shape, 16, 0.5, 6)[0] > 0.5)
    tuned = jaxdist.finetune(
        photo, tmp_path / "labels", tmp_path / "tuned", model="cracks", steps=80
    )
    assert (
        compute_dice(tmp_path, tuned.model, "labels")
        > compute_dice(tmp_path, "cracks", "labels") + 0.15
    )
