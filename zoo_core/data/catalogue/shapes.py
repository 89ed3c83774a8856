"""`shapes`: a small, drawn data set. It is synthetic, so scores on it say nothing about real data.

A class is a form, a colour and a fill. The features come from fixed random filters, in whole numbers
that float32 holds exactly, so that they are the same on every machine.
"""

from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from zoo_core.data.dataset import Dataset, fingerprint
from zoo_core.interfaces.errors import extra
from zoo_core.system.files import cache_dir, staged

SIDE, PER_CLASS, TEST_PER_CLASS, FILTERS = 32, 40, 8, 64
FORMS = ("disc", "square", "triangle", "cross")
COLOURS = {"red": (220, 60, 50), "green": (60, 190, 80), "blue": (70, 100, 230), "yellow": (225, 205, 60)}
FILLS = ("solid", "striped", "hollow")
ATTRIBUTES = (*FORMS, *COLOURS, *FILLS)
CLASSES = list(product(FORMS, COLOURS, FILLS))
CLASS_NAMES = [f"{fill} {colour} {form}" for form, colour, fill in CLASSES]


@cache
def draw_images() -> np.ndarray:
    """[rows, side, side, 3] in uint8, class after class."""
    rng = np.random.default_rng(0)
    down, across = np.mgrid[:SIDE, :SIDE]
    images = []
    for form, colour, fill in CLASSES:
        centre = rng.integers(13, SIDE - 13, size=(2, PER_CLASS, 1, 1))
        radius = rng.integers(9, 13, size=(PER_CLASS, 1, 1))
        y, x = down - centre[0], across - centre[1]
        mask = _inside(form, x, y, radius)
        if fill == "striped":
            mask &= y % 4 < 2
        elif fill == "hollow":
            neighbours = [_inside(form, x + i, y + j, radius) for i, j in ((2, 0), (-2, 0), (0, 2), (0, -2))]
            mask &= ~np.all(neighbours, axis=0)
        paint = np.array(COLOURS[colour]) + rng.integers(-45, 46, size=(PER_CLASS, 1, 1, 3))
        ground = rng.integers(10, 70, size=(PER_CLASS, 1, 1, 3))
        noise = rng.integers(-25, 26, size=(PER_CLASS, SIDE, SIDE, 3))
        images.append(np.clip(np.where(mask[..., None], paint, ground) + noise, 0, 255).astype(np.uint8))
    return np.concatenate(images)


def _inside(form: str, x: np.ndarray, y: np.ndarray, radius: np.ndarray) -> np.ndarray:
    if form == "disc":
        return x * x + y * y <= radius * radius
    if form == "triangle":
        return (y <= radius) & (2 * abs(x) <= y + radius)
    box = np.maximum(abs(x), abs(y)) <= radius
    return box if form == "square" else box & (3 * np.minimum(abs(x), abs(y)) <= radius)


def _features(images: np.ndarray) -> np.ndarray:
    """Each filter's mean positive response and its largest one."""
    rng = np.random.default_rng(1)
    patterns = rng.integers(-1, 2, size=(FILTERS, 1, 3, 3)).repeat(2, 2).repeat(2, 3)
    tints = np.where(np.arange(FILTERS)[:, None] % 2, 1, rng.integers(-1, 2, size=(FILTERS, 3)))
    filters = (patterns * tints[:, :, None, None]).reshape(FILTERS, -1).T.astype(np.float32)
    found = []
    for chunk in np.split(images, len(CLASSES)):
        patches = sliding_window_view(chunk, (6, 6), axis=(1, 2))[:, ::2, ::2].astype(np.float32)
        responses = (patches.reshape(-1, len(filters)) @ filters).reshape(len(chunk), -1, FILTERS)
        found.append(np.hstack([np.maximum(responses, 0).sum(1) / 2**16, responses.max(1).clip(0) / 2**11]))
    return np.concatenate(found)


def make_shapes() -> Dataset:
    labels = np.arange(len(CLASSES)).repeat(PER_CLASS)
    # Diagonals of the grid of classes, so that every attribute is seen in training and needed in tests.
    diagonal = np.indices((len(FORMS), len(COLOURS), len(FILLS))).sum(0).ravel() % 4
    unseen = diagonal[labels] == 0
    test = np.arange(len(labels)) % PER_CLASS < TEST_PER_CLASS
    vectors = np.array([[name in parts for name in ATTRIBUTES] for parts in CLASSES], dtype=np.float32)
    return Dataset(
        name="shapes",
        location="shapes",
        features=_features(draw_images()),
        labels=labels,
        class_vectors=vectors / np.float32(3) ** 0.5,
        class_names=CLASS_NAMES,
        trainval=np.flatnonzero(~unseen & ~test),
        test_seen=np.flatnonzero(~unseen & test),
        test_unseen=np.flatnonzero(unseen),
        validation_classes=np.flatnonzero(diagonal == 2)[np.arange(12) % 4 != 3],
        version="synthetic",
        class_texts=[[f"a {name}"] for name in CLASS_NAMES],
        origin={"attributes": list(ATTRIBUTES)},
        notes=["shapes is synthetic: scores on it say nothing about real data."],
    )


def shape_photos(rows: np.ndarray | None = None) -> list[Path]:
    """These rows' images, or all, as PNG files in a folder for each class. They go to the cache on first use."""
    images = draw_images()
    folder = cache_dir() / f"shapes-{fingerprint(images)}"
    paths = []
    for row in range(len(images)) if rows is None else rows:
        paths.append(folder / CLASS_NAMES[row // PER_CLASS] / f"{row:04}.png")
        if not paths[-1].exists():
            with staged(paths[-1]) as staging:
                extra("PIL.Image", "images").fromarray(images[row]).save(staging)
    return paths
