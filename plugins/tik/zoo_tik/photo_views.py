"""Two independently augmented views of each photo. Threads decode the photos while the model trains."""

from collections.abc import Iterator
from itertools import tee
from random import Random
from typing import cast

import numpy as np
import torch

from zoo_core.interfaces.batch import Rows, TrainingData
from zoo_core.interfaces.hardware import fast_cuda, to_device
from zoo_core.interfaces.photos import ahead, open_photo
from zoo_core.interfaces.sources import PhotoRows
from zoo_tik.augment import View, ViewOptions, rendered
from zoo_tik.views import TwoViews
from zoo_tik.warps import rendered_together


class PhotoViews(TwoViews, capturable=True):
    """Rotate, crop, flip, blur, shuffle tiles. Each photo is decoded once for both of its views.

    Shapes: photos -> twice uint8 [batch, size, size, 3].
    Source: Wang et al., AAAI 2021.
    """

    class Options(ViewOptions):
        pass

    options: Options

    @classmethod
    def needs(cls, options: Options) -> list[str]:
        return ["embedder.photos"]

    def stream(self, data: TrainingData, rng: torch.Generator) -> Iterator[Rows]:
        source = cast(PhotoRows, data.inputs)
        size, device, on_device = source.view.width, source.device, fast_cuda(source.device)

        def prepared(job: tuple[int, int]) -> tuple[np.ndarray, list[View]]:
            """The photo, or both of its views if the threads make those too; and what was drawn."""
            image, random = open_photo(source.photos.paths[job[0]], enough=2 * size), Random(job[1])
            if on_device:  # which samples without smoothing, and so must not shrink a photo by much
                image.thumbnail((2 * size, 2 * size))
            views = [View.drawn(*image.size, self.options, random) for _ in range(2)]
            return np.asarray(image if on_device else [rendered(image, view, size) for view in views]), views

        for_threads, for_batches = tee(self.draws(data, rng))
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
                first, second = to_device(torch.from_numpy(np.stack(pixels, 1)), device)
            yield Rows(first, data.labels[to_device(index, device)], second)
