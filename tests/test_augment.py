"""TIK's views of a photo, by PIL and on the device."""

from dataclasses import replace
from random import Random

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from helpers import DEVICES
from zoo_core.interfaces.batch import TrainingData
from zoo_core.interfaces.photos import Photos
from zoo_core.interfaces.photos import View as CentreView
from zoo_core.interfaces.sources import PhotoRows
from zoo_tik import photo_views
from zoo_tik.augment import View, crop_box, rendered, shuffled_tiles, tile_cuts
from zoo_tik.photo_views import PhotoViews
from zoo_tik.warps import rendered_together

WHOLE = View(angle=0, box=(0, 0, 96, 96), flip=False, blur=0, tiles=None)


def photo(width, height, grain=12):
    noise = np.random.default_rng(width).integers(
        256, size=(height // grain, width // grain, 3), dtype=np.uint8
    )
    return Image.fromarray(noise).resize((width, height))


def gap(first, second):
    return np.abs(np.asarray(first, dtype=float) - np.asarray(second)).mean()


@given(st.integers(8, 900), st.integers(8, 900), st.integers(0, 999))
def test_a_crop_lies_in_the_photo_and_is_not_too_narrow(width, height, seed):
    left, top, right, bottom = crop_box(width, height, 0.08, Random(seed))
    assert 0 <= left < right <= width + 1e-6
    assert 0 <= top < bottom <= height + 1e-6
    assert 0.749 < (right - left) / (bottom - top) < 1.334


@given(st.integers(0, 999))
def test_shuffled_tiles_stay_with_their_row(seed):
    rows = np.reshape(shuffled_tiles(Random(seed)), (3, 3)).tolist()
    assert sorted(map(sorted, rows)) == [[0, 1, 2], [3, 4, 5], [6, 7, 8]]


def test_each_tile_goes_to_its_place():
    start, side = tile_cuts(96)
    values = np.zeros((96, 96, 3), dtype=np.uint8)
    values[start : start + 3 * side, start : start + 3 * side] = np.kron(
        np.arange(9).reshape(3, 3), np.ones((side, side))
    )[..., None]
    tiles = [4, 5, 3, 1, 0, 2, 6, 7, 8]
    assert (
        rendered(Image.fromarray(values), replace(WHOLE, tiles=tiles), 96)[16::32, 16::32, 0].ravel().tolist()
        == tiles
    )


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("changes", "grain", "most"),
    [
        ({}, 1, 0),
        ({"flip": True}, 1, 0),
        ({"box": (40.5, 7.2, 96, 60)}, 4, 0.5),
        ({"angle": 25.0, "box": (10, 0, 90, 70), "flip": True}, 12, 2.5),  # PIL turns by nearest pixels
        ({"blur": 2.0}, 4, 1),
        ({"tiles": [4, 5, 3, 1, 0, 2, 6, 7, 8]}, 4, 0.5),
    ],
)
def test_the_device_makes_the_views_that_pil_makes(device, changes, grain, most):
    photos, view = [photo(96, 96, grain), photo(150, 110, grain)], replace(WHOLE, **changes)
    views = [[view, WHOLE], [WHOLE, view]]
    batches = rendered_together(list(map(np.asarray, photos)), views, 96, torch.device(device))
    for batch, own in zip(batches, views, strict=True):
        for found, image, each in zip(batch.cpu().numpy(), photos, own, strict=True):
            assert gap(found, rendered(image, each, 96)) <= most
    assert not changes or gap(batches[0][0].cpu().numpy(), photos[0]) > 4 * most


@pytest.mark.parametrize("device", DEVICES)
def test_both_ways_draw_the_same_batches(monkeypatch, device):
    paths = [f"{number}.png" for number in range(12)]
    for number, path in enumerate(paths):
        photo(70 + 5 * number, 120 - 4 * number).save(path)
    labels, batches = torch.arange(12, device=device), PhotoViews(PhotoViews.Options(size=8), None)
    data = TrainingData(PhotoRows(Photos.at(paths), CentreView(96, 96, 1), labels.device), labels, None, 12)
    plain = next(batches.stream(data, torch.Generator()))
    monkeypatch.setenv("ZOO_FAST_CUDA", "1")
    monkeypatch.setattr(photo_views, "fast_cuda", lambda device: True)
    fast = next(batches.stream(data, torch.Generator()))
    assert torch.equal(fast.labels, plain.labels)
    assert 0 < gap(fast.inputs.cpu().numpy(), plain.inputs.cpu().numpy()) < 3
    assert gap(fast.second_view.cpu().numpy(), plain.second_view.cpu().numpy()) < 3
    assert not torch.equal(fast.inputs, fast.second_view)
