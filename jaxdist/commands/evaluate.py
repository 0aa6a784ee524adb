from pathlib import Path

from jaxdist.config.jobs import AnyPath
from jaxdist.errors import JaxdistError
from jaxdist.evaluation.results import Evaluation


def evaluate(
    predicted: AnyPath, truth: AnyPath, *, field: AnyPath | None = None, json: bool = False
) -> Evaluation:
    """Score video masks, backgrounds, tracks, or the results of `vessels` and `cracks`.

    Args:
        predicted: A directory of masks, a background image, or a directory with one per scene.
            For tracks, a directory with tracks.csv, or a MOTChallenge text file.
        truth: A scene directory, a directory of ground-truth masks, a ground-truth background, a
            tree of scenes, a data set of photographs, or a MOTChallenge gt.txt.
        field: For photographs, a directory of field-of-view masks. Those of DRIVE and CHASE_DB1
            are found without it.
        json: Print JSON instead of a table.
    """
    from jaxdist.datasets.scenes import GroundTruth, find_scenes
    from jaxdist.evaluation.image_scoring import is_image_evaluation, score_images
    from jaxdist.evaluation.scene_scoring import score_background, score_mask_directory
    from jaxdist.evaluation.tracks import find_track_truth, score_tracks

    predicted, truth = Path(predicted), Path(truth)
    if track_truth := find_track_truth(truth):
        return Evaluation({truth.resolve().name: score_tracks(predicted, track_truth)}, json)
    scenes = [] if truth.is_file() else find_scenes(truth, "groundtruth", "background.png")
    if not scenes and is_image_evaluation(predicted, truth):
        metrics = score_images(predicted, truth, Path(field) if field else None)
        return Evaluation({truth.resolve().name: metrics}, json)
    if field:
        raise JaxdistError("--field is for photographs; a video scene has ROI.bmp instead")
    if scenes in ([], [truth]):
        pairs = {truth.resolve().name: (predicted, truth)}
    else:
        has_images = any((predicted / f"{scene.name}.png").exists() for scene in scenes)
        marker, suffix = ("background.png", ".png") if has_images else ("groundtruth", "")
        pairs = {}
        for scene in (scene for scene in scenes if (scene / marker).exists()):
            name = scene.relative_to(truth).as_posix()
            # Commands write a flat output directory, even for nested scenes.
            nested, flat = predicted / (name + suffix), predicted / (scene.name + suffix)
            pairs[name] = nested if nested.exists() else flat, scene
        if not pairs:
            raise JaxdistError(f"{truth}: holds no scene with a {marker}")
    scores = {
        name: score_background(result, scene)
        if result.is_file() or result.suffix == ".png"
        else score_mask_directory(result, GroundTruth(scene)).compute_metrics()
        for name, (result, scene) in pairs.items()
    }
    return Evaluation(scores, json)
