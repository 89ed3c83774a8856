"""`--track tensorboard` and `--track mlflow`."""

from zoo_core.interfaces.hooks import TrackerEntry, hookimpl


@hookimpl
def zoo_trackers() -> list[TrackerEntry]:
    return [
        TrackerEntry(
            "tensorboard", f"{__name__}.events:TensorBoard", "Event files in the run's folder, or under =DIR"
        ),
        TrackerEntry(
            "mlflow", f"{__name__}.store:MLflow", "A database in ./mlruns, or in =DIR, or a server at =URI"
        ),
    ]
