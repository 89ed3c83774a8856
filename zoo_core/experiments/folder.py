"""The run folder: making one, filling it, and reading it back."""

import json
import re
from itertools import count
from pathlib import Path
from typing import TypeVar

import numpy as np
from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError
from safetensors.numpy import save as pack_arrays

from zoo_core.evaluation.metrics import Marking
from zoo_core.experiments.result import FORMAT, Result
from zoo_core.interfaces.errors import ZooError
from zoo_core.interfaces.files import write_whole
from zoo_core.interfaces.part import Sizes
from zoo_core.recipes.recipe import Recipe
from zoo_core.registry.plugins import Registry
from zoo_core.training.model import Model

Record = TypeVar("Record", bound=BaseModel)


class ModelCard(BaseModel):
    """`model.json`: with the weights, all that predicting needs."""

    format: int = FORMAT
    recipe: Recipe
    sizes: Sizes
    class_names: list[str]
    calibration: float


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.log = self.path / "log.jsonl"
        self.weights = self.path / "weights.safetensors"

    def check_free(self) -> None:
        if self.path.exists() and (not self.path.is_dir() or any(self.path.iterdir())):
            raise ZooError(
                f"{self.path} is in use, and a run never overwrites anything. Choose another --out."
            )

    @classmethod
    def create(cls, out: str | Path | None, label: str) -> "RunFolder":
        """Claim `out`, or a new folder under runs/. Of two runs that want one folder, one gets it."""
        stem = re.sub(r"[^\w.+-]+", "_", label)
        for number in count(1):
            folder = cls(out or Path("runs") / f"{stem}-{number}")
            try:
                folder.path.mkdir(parents=True, exist_ok=bool(out))
                folder.log.touch(exist_ok=False)
                break
            except OSError as error:
                if isinstance(error, FileExistsError) and folder.path.exists():
                    if out:
                        folder.check_free()
                    continue
                raise ZooError(
                    f"Cannot write to {folder.path}: {error.strerror}. Choose another --out."
                ) from error
        return folder

    def write_recipe(self, recipe: Recipe) -> None:
        write_whole(self.path / "recipe.toml", recipe.to_toml())

    def write_model(self, model: Model, class_names: list[str], calibration: float) -> None:
        model.save(self.weights)
        card = ModelCard(
            recipe=model.recipe, sizes=model.given, class_names=class_names, calibration=calibration
        )
        write_whole(self.path / "model.json", card.model_dump_json(indent=2))

    def write_test_outputs(self, rows: np.ndarray, marking: Marking, calibration: float) -> None:
        outputs = {
            "row": rows,
            "label": marking.labels,
            "prediction": marking.verdicts.predictions(calibration),
        }
        packed = pack_arrays(outputs | vars(marking.verdicts), {"format": str(FORMAT)})
        write_whole(self.path / "test" / "outputs.safetensors", packed)

    def write_result(self, result: Result) -> None:
        """Written last: a folder that has it is a finished run."""
        write_whole(self.path / "result.json", result.model_dump_json(indent=2))

    def read_result(self) -> Result:
        return self._read("result.json", Result)

    def read_model(self, registry: Registry) -> tuple[Model, ModelCard]:
        card = self._read("model.json", ModelCard)
        try:
            model = Model(card.recipe, card.sizes, registry, seed=0, losses=False)
        except ZooError as error:
            raise ZooError(
                f"{self.path} needs a part that is not to be had. {error} Install its plugin."
            ) from error
        try:
            model.load(self.weights)
        except (OSError, SafetensorError, RuntimeError) as error:
            cause = str(error).splitlines()[0]
            raise ZooError(
                f"{self.weights} is missing, damaged or another run's ({cause}). Copy it again."
            ) from error
        return model, card

    def _read(self, name: str, record: type[Record]) -> Record:
        path = self.path / name
        if not path.is_file():
            cause = "is a run that did not finish" if self.log.exists() else "is not a run folder"
            raise ZooError(f"{self.path} {cause}: it has no {name}. Give a folder that `zoo run` printed.")
        try:
            content = json.loads(path.read_bytes())
            if isinstance(content, dict) and content.get("format", FORMAT) != FORMAT:
                raise ZooError(
                    f"{path} has format {content['format']}, which needs a newer gzsl-zoo. Upgrade it."
                )
            return record.model_validate(content)
        except (ValidationError, ValueError) as error:
            raise ZooError(f"{path} is damaged ({str(error).splitlines()[0]}). Copy it again.") from error
