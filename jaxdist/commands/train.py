from dataclasses import dataclass
from pathlib import Path

from jaxdist.config.jobs import AnyPath
from jaxdist.config.training import read_training_config


@dataclass(frozen=True)
class TrainingResult:
    model: Path
    log: Path

    def __str__(self) -> str:
        return f"Wrote the model to {self.model}, and its training log to {self.log}"


def train(
    config: AnyPath,
    data: AnyPath | None = None,
    output: AnyPath | None = None,
    *,
    distributed: bool = False,
    overwrite: bool = False,
) -> TrainingResult:
    """Train a model. After an interruption, the same command continues from its checkpoint.

    Args:
        config: A TOML file of settings.
        data: A tree of labelled scenes or photographs; G-LBM needs no labels. Without it, the
            default video model trains on synthetic scenes alone.
        output: The model file to write. By default, the config's name with .safetensors.
        distributed: Train with the other processes of a multi-host launch.
        overwrite: Replace that file if it exists, and restart a run whose data has changed.
    """
    settings = read_training_config(Path(config))

    import jax

    from jaxdist.io.atomic import prepare_new_file
    from jaxdist.models.storage import save_model
    from jaxdist.parallel import join_hosts
    from jaxdist.training.checkpoints import open_run
    from jaxdist.training.recipes import find_training_data, list_data_files, train_model

    if distributed:
        join_hosts()
    sources = find_training_data(settings, Path(data) if data else None)
    path = Path(output or f"{Path(config).stem}.safetensors")
    run_directory, files = (
        path.with_name(f"{path.name}.training"),
        list_data_files(settings, sources),
    )
    # An earlier model may lie among the data, but no other file there may be replaced.
    is_model = path.suffix == ".safetensors" or run_directory.is_dir()
    inputs = [Path(config), *files, *([Path(data)] if data and not is_model else [])]
    prepare_new_file(path, overwrite=overwrite, inputs=inputs)
    names = [(x if isinstance(x, Path) else x[0]).resolve().name for x in sources]
    with open_run(run_directory, settings, names, files=files, overwrite=overwrite) as run:
        model = train_model(settings, sources, run)
        if jax.process_index() == 0:
            save_model(model, path)
    return TrainingResult(path, run.log_path)
