"""Two independently augmented views of each photo. Threads decode the photos while the model trains."""

from collections.abc import Iterator
from itertools import tee
from random import Random
from typing import Any

import numpy as np
import torch
from pydantic import Field

from zoo_core.interfaces.batch import Rows, TrainingData
from zoo_core.interfaces.hardware import fast_cuda, sent
from zoo_core.interfaces.photos import ahead, open_photo
from zoo_core.interfaces.stage import Batches
from zoo_tik.augment import View, rendered
from zoo_tik.sources import PhotoRows
from zoo_tik.views import TwoViews
from zoo_tik.warps import rendered_together


class PhotoViews(TwoViews, capturable=True):
    """Rotate, crop, flip, blur, shuffle tiles. Each photo is decoded once for both of its views."""

    class Options(Batches.Options):
        rotate: float = Field(default=0.5, ge=0, le=1, description="the chance of a turn by up to 30 degrees")
        least_area: float = Field(default=0.08, gt=0, le=1)
        blur: float = Field(default=0.5, ge=0, le=1, description="the chance of a Gaussian blur")
        shuffle: float = Field(default=0.2, ge=0, le=1, description="the chance that 3 x 3 tiles swap places")

    @classmethod
    def needs(cls, options: Any) -> list[str]:
        return ["embedder.photos"]

    def stream(self, data: TrainingData, rng: torch.Generator) -> Iterator[Rows]:
        source: PhotoRows = data.inputs
        size, device, on_device = source.size, source.device, fast_cuda(source.device)

        def prepared(job: tuple[int, int]) -> tuple[np.ndarray, list[View]]:
            """The photo, or both of its views if the threads make those too; and what was drawn."""
            image, random = open_photo(source.photos.paths[job[0]], enough=2 * size), Random(job[1])
            if on_device:  # which samples without smoothing, and so must not shrink a photo by much
                image.thumbnail((2 * size, 2 * size))
            views = [View.drawn(*image.size, self.options, random) for _ in range(2)]
            return np.asarray(image if on_device else [rendered(image, view, size) for view in views]), views

        for_threads, for_batches = tee(self.indices(len(data), rng))
        jobs = (
            (row, int(torch.randint(1 << 62, (), generator=rng)))
            for index in for_threads
            for row in index.tolist()
        )
        ready = ahead(prepared, jobs, depth=2 * self.options.size)
        for index in for_batches:
            pixels, views = zip(*(next(ready) for _ in range(len(index))), strict=True)
            if on_device:
                first, second = rendered_together(pixels, zip(*views, strict=True), size, device)
            else:
                first, second = sent(torch.from_numpy(np.stack(pixels, 1)), device)
            yield Rows(first, data.labels[sent(index, device)], second)
