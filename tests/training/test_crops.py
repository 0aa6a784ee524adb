import numpy as np
import pytest

from jaxdist.config.training import CropsConfig
from jaxdist.synthesis.sprites import draw_object, make_sprite
from jaxdist.training.sampling.crops import FRAME, CropSampler, paste_random_object
from jaxdist.training.sampling.scenes import load_training_scene


def test_a_crop_depends_only_on_its_generator(scene):
    config = CropsConfig(size=32, frames_per_scene=6, synthetic_scenes=1, sprites=8)
    sampler = CropSampler(np.random.default_rng(0), [scene], config, 5)
    first, again = ([sampler(np.random.default_rng(seed)) for seed in range(100)] for _ in range(2))
    assert {crop.images.shape for crop in first} == {(7, 3, 32, 32)}
    np.testing.assert_equal(first, again)


@pytest.mark.parametrize("seed", range(10))
def test_a_pasted_object_is_labelled_where_it_is_drawn(seed):
    rng = np.random.default_rng(seed)
    image, alpha = draw_object(rng, "vehicle", 20)
    sprite = make_sprite(rng, np.full_like(image, 255), alpha, shadow=True)
    images, label = np.zeros((6, 3, 40, 40), np.uint8), np.zeros((40, 40), np.uint8)
    paste_random_object(rng, sprite, images, label)
    assert (images[FRAME][0][label > 0] > 20).all()
    assert (images[FRAME][0][label == 0] < 128).all()


def test_inpainting_removes_objects(scene):
    scene = load_training_scene(scene, CropsConfig(frames_per_scene=40), 16)[0]
    background = np.median(scene.inpainted_frames, axis=0)
    covered = np.broadcast_to(scene.labels[:, None] == 255, scene.frames.shape)
    inpainted, full = (
        np.abs(x - background)[covered].mean() for x in (scene.inpainted_frames, scene.frames)
    )
    assert inpainted < full / 4
