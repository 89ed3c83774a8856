"""What every part must do, checked by training it for a moment inside a recipe."""

import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from zoo_core.interfaces.errors import Stopped, ZooError, suggest
from zoo_core.interfaces.hardware import Hardware
from zoo_core.interfaces.part import tensors_in
from zoo_core.interfaces.photos import Photos
from zoo_core.interfaces.progress import Progress
from zoo_core.interfaces.roles import FinalClassifier
from zoo_core.model.adaptation import Adaptation
from zoo_core.model.fitted import FittedModel
from zoo_core.model.network import Model
from zoo_core.model.onnx import check_installed, write_onnx
from zoo_core.model.served import Served
from zoo_core.recipes.config import RecipeConfig
from zoo_core.recipes.recipe import Recipe
from zoo_core.recipes.resolve import resolve
from zoo_core.registry.plugins import Registry
from zoo_core.runs.tracking import tracker_class
from zoo_core.testing.host import hosts, tiny_evidence
from zoo_core.testing.tape import Tape
from zoo_core.training.checkpoints import Checkpoints
from zoo_core.training.passes import TrainingPass
from zoo_core.training.trainer import Trainer

REPLAYED_EPOCHS = 4


def check_part(
    role: str, name: str, options: Mapping[str, Any] | None = None, registry: Registry | None = None
) -> str | None:
    """Raise `AssertionError` unless the registered part, with these options, keeps its role's contract.

    What it returns says whether the part exports as ONNX, which the contract does not demand: "yes", or "no" or
    "not checked" with the reason. It is None for a part that predicting does not call.
    """
    registry = registry or Registry()
    registry.part(role, name)
    trial = _Trial(*next(hosts(role, name, options or {}, registry)), registry)
    clauses: dict[str, Callable[[], None]] = {
        "shapes, and inputs left unchanged": trial.first_run,
        "gradients": trial.gradients,
        "same seed, same result": trial.repeats,
        "a row scores the same alone": trial.alone,
        "the same scores with `row_side`": trial.shares_work,
        "save and reload": trial.reloads,
        "resume from a checkpoint": trial.resumes,
        "replay, if capturable": trial.replays,
        "device and precision": trial.other_hardware,
    }
    for clause, check in clauses.items():
        try:
            check()
        except Exception as error:
            cause = (
                str(error)
                if isinstance(error, AssertionError | ZooError)
                else f"{type(error).__name__}: {error}"
            )
            raise AssertionError(
                f"The {role} '{name}' fails '{clause}' in {trial.recipe.name}: {cause}"
            ) from error
    return trial.exports()


def check_plugin(*names: str) -> list[dict[str, Any]]:
    """Check every part and recipe of these plugins, or of all. A record's `problem` is None where all is well."""
    registry, found = Registry(), list[dict[str, Any]]()
    known = {plugin.name.removesuffix(".py"): plugin for plugin in registry.plugins}
    for name in names or known:
        plugin = known.get(Path(name).name.removesuffix(".py"))
        if plugin is None:
            raise ZooError(f"No plugin is called '{name}'. {suggest(name, known)} Is it installed?")
        found += [
            {"plugin": plugin.name, "kind": "plugin", "name": plugin.name, "problem": each, "exports": None}
            for each in plugin.problems
        ]
        for kind, item in [
            key for key, owner in registry.owners.items() if owner is plugin and key[0] != "data set"
        ]:
            problem = exports = None
            try:
                if kind == "method":
                    resolve(RecipeConfig(item), None, registry)
                elif kind == "tracker":
                    tracker_class(item, registry)
                else:
                    exports = check_part(kind, item, None, registry)
            except (AssertionError, ZooError) as error:
                problem = str(error)
            found.append(
                {"plugin": plugin.name, "kind": kind, "name": item, "problem": problem, "exports": exports}
            )
    return found


def _differing(first: Mapping[str, Tensor], second: Mapping[str, Tensor]) -> list[str]:
    return [key for key in first if not torch.equal(first[key], second[key])]


class _StopsOnce(Checkpoints):
    """Saves and stops before the pass's last iteration."""

    def __init__(self, folder: Path, after: int) -> None:
        super().__init__(folder)
        self._left = after

    def due(self) -> bool:
        self._left -= 1
        self._signal = None if self._left else 2
        return not self._left


class _Trial:
    def __init__(self, recipe: Recipe, slot: str, registry: Registry) -> None:
        self.recipe, self.slot, self.registry = recipe, slot, registry
        self.evidence = tiny_evidence(recipe, registry)

    def _pass(self, device: str = "cpu", precision: str = "float32", **others: Any) -> TrainingPass:
        trainer, evidence = (
            Trainer(self.registry, Hardware.choose(device, precision), **others),
            deepcopy(self.evidence),
        )
        return trainer.prepare(trainer.build(self.recipe, evidence), evidence)

    def _finish(self, run: TrainingPass) -> Tensor:
        list(run.train())
        run.model.fit_classifier(run.data)
        if run.model.refiner or run.model.final_classifier.adapts:
            Adaptation(
                FittedModel.of(run.model), None, self.evidence.unlabelled, self.evidence, Progress()
            ).with_choice()
        return self._scores(run.model)

    def _scores(self, model: Model, rows: slice = slice(None)) -> Tensor:
        return torch.cat(list(FittedModel.of(model).scores(deepcopy(self.evidence.inputs[rows]), Progress())))

    def first_run(self) -> None:
        self.run = run = self._pass()
        self.part = run.model.parts[self.slot] if self.slot in run.model.parts else nn.Module()
        self.start = deepcopy(dict(run.model.named_parameters()))
        with self._inputs_guarded(self.part):
            data, copies = tensors_in(run.data), deepcopy(tensors_in(run.data))
            self.scores = self._finish(run)
        assert all(map(torch.equal, data, copies)), "the training data was changed"

    @contextmanager
    def _inputs_guarded(self, part: nn.Module) -> Iterator[None]:
        """By value, which also finds an edit through NumPy or `.data`."""
        copies: list[list[Tensor]] = []

        def after(module: nn.Module, inputs: Any, output: Any) -> None:
            assert all(map(torch.equal, tensors_in(inputs), copies.pop())), (
                "it changes a tensor that it was given"
            )

        with (
            part.register_forward_pre_hook(
                lambda _, inputs: copies.append([each.clone() for each in tensors_in(inputs)])
            ),
            part.register_forward_hook(after),
        ):
            yield

    def gradients(self) -> None:
        model = self.run.model
        assert all(each.isfinite().all() for each in model.state_dict().values()), "a weight is not finite"
        own = [
            key
            for key in self.start
            if key.startswith(f"owned.{self.slot}.") and self.start[key].requires_grad
        ]
        moved = _differing(self.start, dict(model.named_parameters()))
        assert not own or set(own) & set(moved), "none of its weights learns"
        if self.slot in self.recipe.losses:
            passed = []
            run = self._pass()
            with run.model.parts[self.slot].register_forward_hook(
                lambda *call: passed.append(call[2].requires_grad)
            ):
                list(run.train())
            assert any(passed), "its value has no gradient"

    def repeats(self) -> None:
        again = self._pass()
        scores = self._finish(again)
        differing = _differing(self.run.model.state_dict(), again.model.state_dict())
        assert not differing and torch.equal(scores, self.scores), (
            "two runs differ: draw from torch's global generator alone"
        )

    def alone(self) -> None:
        torch.testing.assert_close(
            self._scores(self.run.model, slice(1)), self.scores[:1], atol=1e-3, rtol=1e-3
        )

    def shares_work(self) -> None:
        if not isinstance(self.part, FinalClassifier) or type(self.part).row_side is FinalClassifier.row_side:
            return
        run = self._pass()
        self._finish(run)
        model, classifier = run.model, run.model.final_classifier
        embedded = model(next(model.batches(self.evidence.inputs, Progress())))
        shared = embedded | classifier.row_side(embedded)
        for choice in classifier.choices():
            classifier.choose(choice)
            side = classifier.class_side(model.scaled_class_vectors())
            with torch.no_grad():
                torch.testing.assert_close(classifier(shared, side), classifier(embedded, side))

    def reloads(self) -> None:
        model = self.run.model
        fresh = Model(self.recipe, model.given, self.registry, seed=1, losses=False)
        with tempfile.TemporaryDirectory() as folder:
            model.save(Path(folder, "weights"))
            fresh.load(Path(folder, "weights"))
        assert torch.allclose(self._scores(fresh), self.scores, atol=1e-5), (
            "it scores otherwise: keep what it fits in buffers"
        )

    def resumes(self) -> None:
        total = sum(
            stage.options.epochs * stage.iterations(session) for stage, session in self.run.stages.values()
        )
        if total < 2:
            return
        with tempfile.TemporaryDirectory() as folder:
            try:
                list(self._pass(checkpoints=_StopsOnce(Path(folder), total)).train())
            except Stopped:
                resumed = self._pass(checkpoints=Checkpoints(Path(folder)))
                self._finish(resumed)
        differing = _differing(self.run.model.state_dict(), resumed.model.state_dict())
        assert not differing, f"{differing[0]} ends otherwise: keep state that changes in training in buffers"

    def replays(self) -> None:
        if getattr(self.part, "capturable", False):
            plain, taped = self._pass(), self._pass(recorder=Tape())
            for run in (plain, taped):
                list(run.train(REPLAYED_EPOCHS))
            differing = _differing(plain.model.state_dict(), taped.model.state_dict())
            assert not differing, (
                f"{differing[0]} ends otherwise: its steps depend on more than tensors and `replay_phase`"
            )

    @torch.no_grad()
    def exports(self) -> str | None:
        model, calls, inputs = self.run.model, [], self.evidence.inputs[:4]
        inputs = replace(inputs, once=True) if isinstance(inputs, Photos) else inputs
        served, samples = Served(FittedModel.of(model)), next(model.batches(inputs, Progress()))
        with self.part.register_forward_hook(lambda *_: calls.append(1)):
            served(samples)
        if not calls:
            return None
        try:
            check_installed()
        except ZooError as error:
            return f"not checked. {error}"
        try:
            with tempfile.TemporaryDirectory() as folder:
                write_onnx(served, samples, Path(folder, "model.onnx"), {})
        except ZooError as error:
            return f"no. {error}"
        return "yes"

    def other_hardware(self) -> None:
        cuda = [("cuda", "float32"), ("cuda", "bfloat16")] if torch.cuda.is_available() else []
        for device, precision in [("cpu", "bfloat16"), *cuda]:
            run = self._pass(device, precision)
            assert self._finish(run).dtype == torch.float32, "scores must be float32"
            homes = {each.device.type for each in run.model.state_dict().values()}
            assert homes == {device}, f"some of its state is not on the {device}"
