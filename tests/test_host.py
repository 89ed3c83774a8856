"""The zoo as a guest: in another program, on another system, and beside other people's names."""

import os
import re
import stat
import subprocess
import sys
import weakref
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import torch

import zoo_core
from helpers import REGISTRY, ROOT, interrupt, quick_run, refused, toy_arrays, write_xlsa, zoo
from zoo_cegzsl import kernels
from zoo_core import ZooError
from zoo_core.interfaces import roles
from zoo_core.interfaces.hardware import Hardware
from zoo_core.model.fitted import FittedModel
from zoo_core.training.trainer import Trainer


def test_the_library_leaves_the_allocator_and_the_environment_alone(toy):
    Path("mine.py").write_text(
        "from zoo_core.interfaces.hooks import *\n@hookimpl\ndef zoo_datasets(): return [DataEntry('a', 'b:c', '')]"
    )
    code = f"""
import os, torch, zoo_core
from zoo_core.system.memory import keep_freed_memory
before = dict(os.environ)
zoo_core.add_plugin("mine.py")
zoo_core.load(zoo_core.run("eszsl", {str(toy)!r}).run)
assert (dict(os.environ), keep_freed_memory.cache_info().misses) == (before, 0)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_core_names_no_method_and_writes_no_variable():
    words = rf"\b({'|'.join(REGISTRY.recipes)})\b|os\.environ\[|os\.environ\.(update|setdefault|pop)|putenv"
    found = {path.name: re.findall(words, path.read_text()) for path in (ROOT / "zoo_core").rglob("*.py")}
    assert {name: each for name, each in found.items() if each} == {}


def test_every_role_and_part_gives_its_shapes_and_source_and_types_its_options():
    parts = [REGISTRY.part(role, name) for role, entries in REGISTRY.parts.items() for name in entries]
    for part in [
        *parts,
        *(each for each in vars(roles).values() if getattr(each, "__module__", "") == roles.__name__),
    ]:
        assert re.search(r"\n\n +Shapes: .+(\n.+)?\n +Source: ", part.__doc__), part
    for part in parts:
        assert "options: Any" not in Path(
            import_module(part.__module__).__file__
        ).read_text() or part.__module__.startswith("zoo_core")


@pytest.mark.parametrize("mask", [0o022, 0o027])
def test_files_follow_the_umask(mask):
    before = os.umask(mask)
    try:
        zoo_core.import_data(
            "set",
            images=ROOT / "tests/cases/metadata-csv/flat",
            classes=ROOT / "tests/cases/metadata-csv/classes.csv",
            backbone="test_resnet",
            weights="random",
        )
        quick_run("set", features="tik", out="run")
    finally:
        os.umask(before)
    files = list(Path().rglob("*.safetensors"))
    assert len(files) > 7
    assert {stat.S_IMODE(path.stat().st_mode) for path in files} == {0o666 & ~mask}


def test_escape_codes_in_names_never_reach_the_screen():
    arrays, code = toy_arrays(), "\x1b]0;title\x07\x9b2J"
    arrays["allclasses_names"] = code + arrays["allclasses_names"]
    arrays["att"][:, 1] = arrays["att"][:, 0]
    data = write_xlsa(f"data{code}", arrays)
    np.save("x.npy", arrays["features"].T[:2])
    done = subprocess.run(
        [Path(sys.executable).with_name("zoo"), "run", "eszsl", "--dataset", data, "--out", "run"],
        capture_output=True,
        text=True,
    )
    shown = [
        done.stdout,
        done.stderr,
        zoo("data", "check", data),
        zoo("eval", "run"),
        refused("data", "check", f"{data}2"),
    ]
    shown += [zoo("predict", "run", "x.npy", "--format", each) for each in ("table", "csv", "json")]
    shown += [zoo("report", "run", "--format", each) for each in ("table", "md", "csv", "latex")]
    assert all("title" in each and not set(each) & set("\x1b\x07\x9b") for each in shown)


def test_a_card_that_torch_has_no_kernels_for_is_passed_over(monkeypatch):
    def fail(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nmore")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", fail)
    assert Hardware.choose().device.type == "cpu"
    with pytest.raises(ZooError, match=r"no kernel image.*--device cpu"):
        Hardware.choose("cuda")


@pytest.mark.parametrize(
    "words",
    [
        "DefaultCPUAllocator: not enough memory: you tried to allocate 8 bytes.",
        "MPS backend out of memory (MPS allocated: 9 GB)",
    ],
)
def test_other_systems_words_for_no_memory_are_known(toy, finished, monkeypatch, words):
    def fail(*_):
        raise RuntimeError(words)

    interrupt(monkeypatch, 0, fail)
    with pytest.raises(ZooError, match=r"Out of memory.*generator\.hidden"):
        quick_run(toy)
    monkeypatch.setattr(FittedModel, "forward", fail)
    assert "Out of memory" in refused("eval", finished.run)


def test_kernels_compile_where_numba_can_write_no_cache(monkeypatch):
    def double(values):
        values *= 2

    monkeypatch.setattr("numba.core.caching.CacheImpl._locator_classes", [])
    values = np.ones(2)
    kernels.kernel(double)(values)
    assert values.tolist() == [2, 2]


def test_a_sweep_holds_no_model_that_it_has_finished_with(monkeypatch):
    models, held, build = weakref.WeakSet(), [], Trainer.build

    def counted(*arguments):
        models.add(model := build(*arguments))
        held.append(len(models))
        return model

    monkeypatch.setattr(Trainer, "build", counted)
    monkeypatch.setattr("zoo_core.system.memory.MOST_DISCARDED", 0)
    zoo_core.sweep("conse", write_xlsa("data", toy_arrays(classes=38, unseen=5)), "study", seeds=[0, 1])
    assert len(held) >= 4 and max(held) == 1
