"""What three labels gain on each scene, and how long the whole `finetune` command takes."""

import shutil
import statistics
import sys
import tempfile
from pathlib import Path

import tyro

from benchmarks.common import report_target, run_command, select_busy_frames, write_long_clip
from jaxdist.datasets.scenes import GroundTruth, find_scenes
from jaxdist.evaluation.masks import ConfusionCounts, compare_masks
from jaxdist.inference.runner import ModelRunner
from jaxdist.inference.streaming import predict_recording
from jaxdist.io.results import write_numbered_images
from jaxdist.tables import format_table
from jaxdist.video.recordings import open_recording

MIN_MEAN = 0.93
MAX_SECONDS = 120


def score_model(model: str | Path, scene: Path, truth: GroundTruth, skipped: list[int]) -> float:
    runner, counts = ModelRunner(model), ConfusionCounts()
    for number, _, probability_map in predict_recording(runner, open_recording(scene)):
        if number in truth.files and number not in skipped:
            counts += compare_masks(probability_map > 127, truth.read(number))
    return counts.compute_metrics()["f_measure"]


def time_large_clip(model: str) -> float:
    with tempfile.TemporaryDirectory() as directory:
        clip, labels = Path(directory, "clip.mp4"), Path(directory, "labels")
        masks = write_long_clip(clip, 2000, (576, 720))
        chosen = ((number, masks[(number - 1) % len(masks)]) for number in (420, 1150, 1980))
        write_numbered_images(labels, chosen, overwrite=False)
        return run_command(
            "finetune", clip, "--labels", labels, "-o", labels / "tuned", "--model", model
        )[0]


def main(data: Path, model: str = "default") -> None:
    """Fine-tune on each labelled scene under `data`, and score the frames that were not used."""
    rows = []
    for scene in find_scenes(data):
        truth = GroundTruth(scene)
        labelled = select_busy_frames(truth, 3, quantile=0.75)
        with tempfile.TemporaryDirectory() as labels:
            for number in labelled:
                shutil.copy(truth.files[number], labels)
            tuned = Path(labels, "tuned.safetensors")
            spent, _ = run_command(
                "finetune", scene, "--labels", labels, "-o", tuned, "--model", model
            )
            before, after = (score_model(name, scene, truth, labelled) for name in (model, tuned))
        rows.append((scene.name, ", ".join(map(str, labelled)), before, after, round(spent)))
    _, _, before_all, after_all, times = zip(*rows, strict=True)
    means = "mean", "", statistics.fmean(before_all), statistics.fmean(after_all), ""
    print(format_table(["scene", "labels", "F before", "F after", "seconds"], [*rows, means]))
    large = time_large_clip(model)
    print(f"2,000 synthetic frames of 720x576: {large:.0f} s")
    results = [
        report_target(f"mean F of {MIN_MEAN} or more", means[3] >= MIN_MEAN),
        report_target(
            "no scene worse than before", all(after >= before for *_, before, after, _ in rows)
        ),
        report_target(f"at most {MAX_SECONDS} s", max(*times, large) <= MAX_SECONDS),
    ]
    sys.exit(not all(results))


if __name__ == "__main__":
    tyro.cli(main)
