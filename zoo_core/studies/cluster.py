"""A sweep's runs on Ray. Workers need the zoo and its plugins installed, and no shared file system."""

import logging
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any
from unittest.mock import patch

import torch

from zoo_core.data.dataset import Dataset
from zoo_core.interfaces.errors import ZooError, extra
from zoo_core.interfaces.progress import Progress
from zoo_core.registry.plugins import Registry
from zoo_core.runs.folder import LOCK, RunFolder
from zoo_core.runs.resolve import ResolvedRun
from zoo_core.runs.result import Result
from zoo_core.runs.saved import link_backbone
from zoo_core.runs.tracking import Trackers
from zoo_core.studies.attempt import PendingRun, attempt
from zoo_core.studies.sending import Contents, contents_of, received
from zoo_core.system.files import cache_dir, write_whole
from zoo_core.system.memory import keep_freed_memory

RETRIES = 3
# For the processes that Ray starts. The second is its switch, on any system, for loopback alone.
PRIVATE = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
Files = dict[str, bytes]


def run_on_ray(
    due: list[PendingRun], address: str, registry: Registry, device: str, gpu_share: float, progress: Progress
) -> Iterator[tuple[PendingRun, str | None]]:
    """Each run and its error, as it ends. A run whose worker dies starts again on another."""
    with connected(address) as ray:
        has = ray.cluster_resources()
        if device == "cuda" and not has.get("GPU"):
            raise ZooError(f"The Ray cluster at {address} has no GPU. Use `--device cpu`.")
        gpus = gpu_share if device in ("auto", "cuda") and has.get("GPU") else 0
        progress.say(
            f"Ray has {has.get('CPU', 0):g} cores and {has.get('GPU', 0):g} GPUs. Each run takes one core."
        )
        # A process keeps the GPU that it first used, so there each run needs a new worker.
        task = ray.remote(num_cpus=1, num_gpus=gpus, max_retries=RETRIES, max_calls=1 if gpus else 0)(_work)
        plugins = {path.name: path.read_bytes() for path in registry.files}
        stored = {
            key: ray.put((data, {} if address == "local" else contents_of(data)))
            for key, data in {id(pending.data): pending.data for pending in due}.items()
        }
        waiting = {
            task.remote(pending.run, stored[id(pending.data)], plugins, device): pending for pending in due
        }
        while waiting:
            (done,), _ = ray.wait(list(waiting))
            pending = waiting.pop(done)
            try:
                files, error = ray.get(done)
            except ray.exceptions.RayError as fault:
                files, error = {}, f"Ray gave up on it: {str(fault).strip().splitlines()[-1]}"
            if not error:
                _receive(pending, files)
            yield pending, error


@contextmanager
def private_ray() -> Iterator[Any]:
    """Ray, set so that a head which this process starts keeps to loopback and sends nothing out.

    With the dashboard and usage statistics both off, Ray still starts the dashboard's process, and that asks
    cloud providers' metadata addresses where it is. Ray has no switch for this, so the process is not started.
    That takes Ray's private names, which is why `pyproject.toml` bounds its version.
    """
    ray = extra("ray", "cluster")
    start = ray._private.services.start_ray_process

    def start_privately(*arguments: Any, env_updates: dict[str, str] | None = None, **others: Any) -> Any:
        return start(*arguments, env_updates=(env_updates or {}) | PRIVATE, **others)

    with (
        patch("ray._private.node.Node.start_api_server"),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        patch("ray._private.services.start_ray_process", start_privately),
    ):
        yield ray


@contextmanager
def connected(address: str, **resources: int) -> Iterator[Any]:
    """Ray at an address, or started here, for the length of a block. A program's own connection is left as it is."""
    local = address == "local"
    with private_ray() if local else nullcontext(extra("ray", "cluster")) as ray:
        ours = not ray.is_initialized()
        own = {"include_dashboard": False, "_node_ip_address": "127.0.0.1", **resources} if local else {}
        try:
            if ours:
                ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **own)
        except (ConnectionError, ValueError, RuntimeError) as error:
            raise ZooError(
                f"Cannot reach Ray at {address} ({error}). Start it, or use `--ray local`."
            ) from error
        try:
            yield ray
        finally:
            if ours:
                ray.shutdown()


def _work(
    run: ResolvedRun, stored: tuple[Dataset, Contents], plugins: Files, device: str
) -> tuple[Files, str | None]:
    """On a worker: one run, returned as the files of its folder."""
    torch.set_num_threads(1)
    keep_freed_memory()
    data = replace(received(*stored), backbone=None)  # the run is linked to it where it arrives
    files = [cache_dir() / "received" / f"plugins-{os.getpid()}" / name for name in plugins]
    for path, source in zip(files, plugins.values(), strict=True):
        write_whole(path, source)
    folder = RunFolder(tempfile.mkdtemp(prefix="zoo-run-"))
    try:
        registry, progress = Registry(files=files), Progress()
        error = attempt(
            PendingRun(run, data, folder), registry, device, progress, Trackers((), registry, progress)
        )
        wanted = (path for path in folder.path.rglob("*") if path.is_file() and path.name != LOCK)
        return {} if error else {
            path.relative_to(folder.path).as_posix(): path.read_bytes() for path in wanted
        }, error
    finally:
        shutil.rmtree(folder.path)


def _receive(pending: PendingRun, files: Files) -> None:
    """Only this process writes the run's folder, and `result.json` last, so a retried run counts once."""
    folder = pending.folder
    result = Result.model_validate_json(files.pop("result.json")).model_copy(update={"run": str(folder.path)})
    folder.path.mkdir(parents=True, exist_ok=True)
    with folder.claimed():
        for name, content in files.items():
            folder.write(name, content)
        link_backbone(folder, pending.data)
        folder.drop_checkpoints()
        folder.write("result.json", result.model_dump_json(indent=2))
