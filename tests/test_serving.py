"""A loaded model takes photos as a program holds them, from several threads."""

import io
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import zoo_core
from helpers import quick_run, toy_arrays
from zoo_core import ZooError
from zoo_core.data.photos.precision import in_precision
from zoo_core.interfaces.hardware import Hardware


@pytest.fixture(scope="module", params=["features", "images"])
def run(request, photo_set, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ZOO_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "cache"))
        return quick_run(photo_set, "tik", input=request.param, out=tmp_path_factory.mktemp("run")).run


@pytest.fixture
def photos(photo_set):
    return sorted(photo_set.glob("images/**/*.png"))[::9]


def test_every_form_of_a_photo_scores_as_its_file_and_nothing_is_stored(run, photos):
    model, path = zoo_core.load(run, precision="float32"), photos[0]
    pixels, expected = np.array(Image.open(path).convert("RGB")), model.scores(path)
    forms = [Image.open(path), path.read_bytes(), pixels, pixels / 255, torch.tensor(pixels).permute(2, 0, 1)]
    for given in (*forms, io.BytesIO(path.read_bytes()), pixels[None]):
        np.testing.assert_allclose(model.scores(given), expected, atol=1e-5)
    np.testing.assert_allclose(model.scores([path, *forms]), expected.repeat(6, 0), atol=1e-4)
    assert [each["input"] for each in model.with_reject(0.05).top([path, pixels])] == [str(path), "photo:1"]
    assert not Path("cache").exists()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (b"no photo", "photo:0 cannot be read"),
        (np.linspace(-2, 2, 192).reshape(8, 8, 3), "not normalised"),
        ([b"", None], "photo:1 holds"),
    ],
    ids=["bytes", "normalised", "none"],
)
def test_what_is_no_photo_is_refused_by_its_place(run, given, message):
    with pytest.raises(ZooError, match=message):
        zoo_core.load(run).predict(given)


def test_threads_get_what_one_caller_gets(run, photos, finished):
    for folder, inputs in ((run, photos * 3), (finished.run, list(toy_arrays()["features"].T))):
        model = zoo_core.load(folder)
        with ThreadPoolExecutor(8) as pool:
            together = list(pool.map(model.scores, inputs))
        np.testing.assert_allclose(together, list(map(model.scores, inputs)), atol=1e-5)


def test_int8_follows_float32_despite_huge_channels_and_tokens():
    network = torch.nn.Sequential(torch.nn.Linear(256, 256), torch.nn.Linear(256, 8)).requires_grad_(False)
    rows, sample = torch.randn(2, 40, 256) * torch.tensor([300.0] * 2 + [1] * 254)
    network[0].weight[:, :2] /= 300
    rows[0] *= 1000
    quantised = in_precision(network, Hardware(torch.device("cpu"), "int8"), lambda: sample)
    assert [type(each) is torch.nn.Linear for each in (*quantised, *network)] == [False, True, True, True]
    assert torch.cosine_similarity(quantised(rows), network(rows)).min() > 0.995
