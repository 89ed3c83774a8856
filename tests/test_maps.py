"""Maps: made of photos or imported, stored in half precision, and read from disk."""

import pickle
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from safetensors.numpy import save_file

import zoo_core
from helpers import interrupt, quick_run, refused, same_weights, toy_for, weights_of
from zoo_core import ZooError
from zoo_core.data.load import load_dataset
from zoo_core.data.photos.extraction import Extractor
from zoo_core.interfaces.errors import Stopped
from zoo_core.interfaces.hardware import Hardware
from zoo_core.interfaces.maps import MapSource, pooled
from zoo_core.interfaces.photos import Photos
from zoo_core.interfaces.progress import Progress
from zoo_core.studies.sending import contents_of, received

MAPS = np.random.default_rng(0).random((72, 9, 20)).astype(np.float16).astype(np.float32)
GRID = MAPS.reshape(72, 3, 3, 20)


def imported(name, array):
    save = {
        ".npy": lambda: np.save(name, array),
        ".npz": lambda: np.savez_compressed(name, features=array),
        ".pt": lambda: torch.save(torch.from_numpy(array), name),
        ".safetensors": lambda: save_file({"maps": np.ascontiguousarray(array)}, name),
        ".h5": lambda: h5py.File(name, "w").create_dataset("maps", data=array).file.close(),
    }
    save[Path(name).suffix]()
    Path("labels.txt").write_text("\n".join(f"kind {row // 12}" for row in range(72)))
    Path("classes.csv").write_text(
        "class,red,tall\n" + "".join(f"kind {n},{n % 3},{n // 2}\n" for n in range(6))
    )
    zoo_core.import_data("set", features=name, labels="labels.txt", classes="classes.csv", unseen="kind 5")
    data = load_dataset("set", input="maps")
    return data, torch.cat(list(data.maps.split(50))).numpy()


@pytest.mark.parametrize(
    ("name", "array"),
    [
        ("maps.npy", GRID.transpose(0, 3, 1, 2)),
        ("maps.npz", GRID),
        ("maps.pt", MAPS),
        ("maps.safetensors", MAPS.transpose(0, 2, 1)),
        ("maps.h5", GRID.transpose(0, 3, 1, 2).astype(np.float16)),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_stored_maps_import_however_their_axes_lie(name, array):
    data, maps = imported(name, array)
    np.testing.assert_array_equal(maps, MAPS)
    np.testing.assert_allclose(data.features, MAPS.mean(1), atol=1e-6)
    model = zoo_core.load(quick_run("set", "dazle").run)
    for given in (name, array, "set"):
        np.testing.assert_allclose(model.scores(given), model.scores(MAPS), atol=1e-4)
    np.testing.assert_allclose(model.scores(MAPS[:3]), model.scores(MAPS)[:3], atol=1e-4)


def test_a_class_token_is_kept_and_register_tokens_are_not():
    data, maps = imported("tokens.npy", np.concatenate([MAPS[:, :5] + 1, MAPS], 1))
    np.testing.assert_array_equal(maps[:, 1:], MAPS)
    np.testing.assert_array_equal(data.features, MAPS[:, 0] + 1)
    assert quick_run("set", "transzero", use={"batches": "region_views"}).harmonic is not None


@pytest.mark.parametrize(
    ("array", "words"),
    [(np.ones((72, 64, 16)), "Save one vector for each row, or maps as"), (MAPS * 1e6, "beyond 65,504")],
)
def test_maps_that_cannot_be_kept_are_refused_and_leave_nothing(array, words):
    with pytest.raises(ZooError, match=words):
        imported("maps.npy", array)
    assert not Path("set").exists()


def test_the_wrong_input_is_named(toy):
    assert "has pooled features alone" in refused("run", "dazle", "--dataset", toy)
    assert "dazle takes maps, not features" in refused(
        "run", "dazle", "--dataset", toy, "--input", "features"
    )
    assert "input is features" in refused("run", "sae", "--dataset", toy, "--set", "maps.size=64")
    with pytest.raises(ValueError, match="maps"):
        zoo_core.Classifier("dazle").fit(MAPS.mean(1), np.arange(72) % 4, np.eye(5))
    run = quick_run(toy_for("dazle"), "dazle").run
    with pytest.raises(ZooError, match="does not hold maps of 4 positions"):
        zoo_core.load(run).predict(MAPS.mean(1))
    Path("data/maps.npy").write_bytes(Path("data/maps.npy").read_bytes()[:-9])
    assert "maps.npy is missing or damaged" in refused("eval", run)


def tiny_transformer():
    import transformers

    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 16}
    transformers.ViTModel(
        transformers.ViTConfig(**sizes, image_size=32), add_pooling_layer=False
    ).save_pretrained("vit")
    transformers.ViTImageProcessor(size={"height": 32, "width": 32}).save_pretrained("vit")
    return "./vit"


@pytest.mark.parametrize(("name", "positions"), [("test_resnet", 4), ("test_vit", 17), (None, 17)])
def test_maps_pool_to_the_backbones_features_and_come_in_other_sizes(photo_set, name, positions):
    name, hardware = name or tiny_transformer(), Hardware.choose("cpu", "float32")
    photos, extractor = Photos.at(sorted(photo_set.glob("images/*/*"))[:3]), Extractor.named(name, "random")
    features, maps = (
        extractor.features(photos, hardware, Progress()),
        extractor.for_maps(None).maps(photos, hardware, Progress()),
    )
    np.testing.assert_allclose(pooled(next(maps.split(3))), features, atol=0.01)

    settings = {"maps.backbone": name, "maps.weights": "random", "maps.size": 64}
    result = quick_run(photo_set, "dazle", set=settings, select="last")
    shutil.rmtree("cache")
    model = zoo_core.load(result.run)
    assert (model.card.sizes.positions, len(model.predict(photos.paths.tolist()))) == (positions, 3)


def test_maps_are_the_data_sets_own_backbones_and_are_made_once(photo_set, monkeypatch):
    data = load_dataset(photo_set, input="maps")
    np.testing.assert_allclose(pooled(next(data.maps.split(5))), data.features[:5], atol=0.02, rtol=0.02)
    monkeypatch.setattr(Extractor, "_compute", pytest.fail)
    assert load_dataset(photo_set, input="maps").fingerprints == data.fingerprints


def test_a_damaged_map_in_the_cache_is_made_anew(photo_set):
    source = MapSource(size=64)
    maps = load_dataset(photo_set, input="maps", maps=source).maps
    whole = next(maps.split(9))
    maps.files[4].write_bytes(b"short")
    with pytest.raises(ZooError, match="Run again"):
        next(maps.split(9))
    torch.testing.assert_close(
        next(load_dataset(photo_set, input="maps", maps=source).maps.split(9)), whole, atol=0.02, rtol=0.02
    )


@pytest.mark.parametrize("method", ["dazle", "psvma", "finetune"])
def test_a_run_on_photos_resumes_with_shots(photo_set, shared_cache, monkeypatch, method):
    whole = quick_run(photo_set, method, shots=1)
    with monkeypatch.context() as patch, pytest.raises(Stopped):
        interrupt(patch, 5, lambda: signal.raise_signal(signal.SIGINT))
        quick_run(photo_set, method, shots=1, out="run")
    assert same_weights(weights_of(zoo_core.resume("run", device="cpu")), weights_of(whole))


def test_a_pool_of_maps_or_photos_reaches_a_chain(photo_set, shared_cache):
    np.save("pool.npy", MAPS[:, :4])
    for data, pool in ((toy_for("dazle"), "pool.npy"), (photo_set, photo_set / "images")):
        pooled_run, plain = (
            quick_run(data, "blend", features="dazle", unlabelled=each) for each in (pool, None)
        )
        assert not same_weights(weights_of(pooled_run), weights_of(plain))


@pytest.mark.parametrize("input", ["images", "maps", "imported"])
def test_photos_and_maps_travel_to_another_machine(photo_set, input):
    folder = toy_for("dazle") if input == "imported" else shutil.copytree(photo_set, "data")
    data = load_dataset(folder, input=input.replace("imported", "maps"))

    def read(data):
        return (
            next(data.maps.split(9)).tolist() if data.maps else Photos.at(data.photos.paths).digests.tolist()
        )

    sent, before = pickle.dumps((data, contents_of(data))), read(data)
    for each in ("data", "cache"):
        shutil.rmtree(each, ignore_errors=True)
    assert read(received(*pickle.loads(sent))) == before


STREAM = """
from pathlib import Path
import numpy as np
from zoo_core.interfaces.maps import Maps, pooled
from zoo_core.system.memory import keep_freed_memory

keep_freed_memory()
np.save("maps.npy", np.ones((1, 196, 2048), "f2"))
maps = Maps.all_in(Path("maps.npy"), "")[np.zeros(4000, int)]
kept = [pooled(batch) for batch in maps.split(64)]
print(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_stays_below_the_size_of_the_maps_that_pass_through():
    assert int(subprocess.check_output([sys.executable, "-c", STREAM])) < 2_500_000
