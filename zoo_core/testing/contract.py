"""What every part must do, checked by training it for a moment inside a recipe."""

import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from zoo_core.interfaces.batch import Batch
from zoo_core.interfaces.errors import Stopped, ZooError, suggest
from zoo_core.interfaces.hardware import Hardware
from zoo_core.interfaces.progress import Progress
from zoo_core.recipes.recipe import Recipe
from zoo_core.recipes.resolve import Request, resolve
from zoo_core.registry.plugins import Registry
from zoo_core.testing.host import hosts, tiny_task
from zoo_core.testing.tape import Tape
from zoo_core.training.checkpoints import Checkpoints
from zoo_core.training.model import Model
from zoo_core.training.runner import Runner, Workshop

REPLAYED_EPOCHS = 4


def check_part(role: str, name: str, options: Mapping[str, Any] | None = None) -> None:
    """Raise `AssertionError` unless the registered part, with these options, keeps its role's contract."""
    registry = Registry()
    registry.part(role, name)
    trial = _Trial(*next(hosts(role, name, options or {}, registry)), registry)
    clauses: dict[str, Callable[[], None]] = {
        "shapes, and inputs left unchanged": trial.first_run,
        "gradients": trial.gradients,
        "same seed, same result": trial.repeats,
        "a row scores the same alone": trial.alone,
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


def check_plugin(*names: str) -> list[dict[str, Any]]:
    """Check every part and recipe of these plugins, or of all. A record's `problem` is None where all is well."""
    registry, found = Registry(), list[dict[str, Any]]()
    known = {plugin.name.removesuffix(".py"): plugin for plugin in registry.plugins}
    for name in names or known:
        plugin = known.get(Path(name).name.removesuffix(".py"))
        if plugin is None:
            raise ZooError(f"No plugin is called '{name}'. {suggest(name, known)} Is it installed?")
        found += [
            {"plugin": plugin.name, "kind": "plugin", "name": plugin.name, "problem": each}
            for each in plugin.problems
        ]
        for kind, item in [
            key for key, owner in registry.owners.items() if owner is plugin and key[0] != "data set"
        ]:
            problem = None
            try:
                resolve(Request(item), None, registry) if kind == "method" else check_part(kind, item)
            except (AssertionError, ZooError) as error:
                problem = str(error)
            found.append({"plugin": plugin.name, "kind": kind, "name": item, "problem": problem})
    return found


def _tensors(value: Any) -> list[Tensor]:
    if isinstance(value, Batch):
        value = [value.rows.inputs, value.labels, value.class_vectors]
    if isinstance(value, dict | list | tuple):
        return [
            each for item in (value.values() if isinstance(value, dict) else value) for each in _tensors(item)
        ]
    return [value] if isinstance(value, Tensor) else []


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
        self.task = tiny_task(recipe.input)

    def _runner(self, device: str = "cpu", precision: str = "float32", **others: Any) -> Runner:
        shop = Workshop(self.registry, Hardware.choose(device, precision), 0, Progress(), **others)
        return Runner(self.recipe, deepcopy(self.task), shop, "final")

    def _finish(self, runner: Runner) -> Tensor:
        list(runner.train())
        runner.model.fit_classifier(runner.data)
        return self._scores(runner.model)

    def _scores(self, model: Model, rows: slice = slice(None)) -> Tensor:
        return torch.cat(
            [scores for scores, _ in model.scores(deepcopy(self.task.train.inputs[rows]), Progress())]
        )

    @contextmanager
    def _inputs_guarded(self, part: nn.Module) -> Iterator[None]:
        copies: list[list[Tensor]] = []

        def after(module: nn.Module, inputs: Any, output: Any) -> None:
            assert all(map(torch.equal, _tensors(inputs), copies.pop())), (
                "it changes a tensor that it was given"
            )

        with (
            part.register_forward_pre_hook(
                lambda _, inputs: copies.append([each.clone() for each in _tensors(inputs)])
            ),
            part.register_forward_hook(after),
        ):
            yield

    def first_run(self) -> None:
        self.runner = runner = self._runner()
        self.part = runner.model.parts[self.slot] if self.slot in runner.model.parts else nn.Module()
        self.start = deepcopy(dict(runner.model.named_parameters()))
        data = _tensors([runner.data.inputs, runner.data.labels, runner.data.class_vectors])
        copies = deepcopy(data)
        with self._inputs_guarded(self.part):
            self.scores = self._finish(runner)
        assert all(map(torch.equal, data, copies)), "the training data was changed"

    def gradients(self) -> None:
        model = self.runner.model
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
            runner = self._runner()
            with runner.model.parts[self.slot].register_forward_hook(
                lambda *call: passed.append(call[2].requires_grad)
            ):
                list(runner.train())
            assert any(passed), "its value has no gradient"

    def repeats(self) -> None:
        again = self._runner()
        scores = self._finish(again)
        differing = _differing(self.runner.model.state_dict(), again.model.state_dict())
        assert not differing and torch.equal(scores, self.scores), (
            "two runs differ: draw from torch's global generator alone"
        )

    def alone(self) -> None:
        torch.testing.assert_close(
            self._scores(self.runner.model, slice(1)), self.scores[:1], atol=1e-3, rtol=1e-3
        )

    def reloads(self) -> None:
        model = self.runner.model
        fresh = Model(self.recipe, model.given, self.registry, seed=1, losses=False)
        with tempfile.TemporaryDirectory() as folder:
            model.save(Path(folder, "weights"))
            fresh.load(Path(folder, "weights"))
        assert torch.allclose(self._scores(fresh), self.scores, atol=1e-5), (
            "it scores otherwise: keep what it fits in buffers"
        )

    def resumes(self) -> None:
        total = sum(
            stage.options.epochs * stage.iterations(session) for stage, session in self.runner.stages.values()
        )
        if total < 2:
            return
        with tempfile.TemporaryDirectory() as folder:
            try:
                list(self._runner(checkpoints=_StopsOnce(Path(folder), total)).train())
            except Stopped:
                resumed = self._runner(checkpoints=Checkpoints(Path(folder)))
                self._finish(resumed)
        differing = _differing(self.runner.model.state_dict(), resumed.model.state_dict())
        assert not differing, f"{differing[0]} ends otherwise: keep state that changes in training in buffers"

    def replays(self) -> None:
        if getattr(self.part, "capturable", False):
            plain, taped = self._runner(), self._runner(recorder=Tape())
            for runner in (plain, taped):
                list(runner.train(REPLAYED_EPOCHS))
            differing = _differing(plain.model.state_dict(), taped.model.state_dict())
            assert not differing, (
                f"{differing[0]} ends otherwise: its steps depend on more than tensors and `replay_phase`"
            )

    def other_hardware(self) -> None:
        cuda = [("cuda", "float32"), ("cuda", "bfloat16")] if torch.cuda.is_available() else []
        for device, precision in [("cpu", "bfloat16"), *cuda]:
            runner = self._runner(device, precision)
            assert self._finish(runner).dtype == torch.float32, "scores must be float32"
            homes = {each.device.type for each in runner.model.state_dict().values()}
            assert homes == {device}, f"some of its state is not on the {device}"
