"""The views of `augment.py`, for a whole batch at once on the device. No step waits for the device."""

from collections.abc import Iterable, Sequence
from math import cos, radians, sin

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from zoo_core.interfaces.hardware import to_device
from zoo_tik.augment import View, tile_cuts

BLUR_REACH = 6  # pixels: three deviations of the widest blur


def rendered_together(
    photos: Sequence[np.ndarray], views: Iterable[Sequence[View]], size: int, device: torch.device
) -> list[Tensor]:
    """For each list of one view a photo: [photos, size, size, 3] in uint8."""
    heights, widths = zip(*(photo.shape[:2] for photo in photos), strict=True)
    sheets = np.zeros((len(photos), max(heights), max(widths), 3), dtype=np.uint8)
    for sheet, photo in zip(sheets, photos, strict=True):
        sheet[: photo.shape[0], : photo.shape[1]] = photo
    canvas = to_device(torch.from_numpy(sheets), device).permute(0, 3, 1, 2).float()
    extents = list(zip(widths, heights, strict=True))
    batches = (_tiled(_blurred(_cropped(canvas, extents, own, size), own), own) for own in views)
    return [batch.round_().byte().permute(0, 2, 3, 1).contiguous() for batch in batches]


def _placing(view: View, width: int, height: int, size: int) -> list[list[float]]:
    """Where in the photo the view's top left corner lies, how far one pixel across and one down go, and its size."""
    left, top, right, bottom = view.box
    left, right = (right, left) if view.flip else (left, right)
    c, s = cos(radians(view.angle)), sin(radians(view.angle))
    x, y, across, down = left - width / 2, top - height / 2, (right - left) / size, (bottom - top) / size
    corner = [width / 2 + c * x - s * y, height / 2 + s * x + c * y]
    return [corner, [c * across, s * across], [-s * down, c * down], [width, height]]


def _cropped(canvas: Tensor, extents: list[tuple[int, int]], views: Sequence[View], size: int) -> Tensor:
    """Turned, cropped, resized and flipped, in one sampling."""
    placings = [_placing(view, *extent, size) for view, extent in zip(views, extents, strict=True)]
    corner, across, down, extent = to_device(torch.tensor(placings), canvas.device)[:, :, None, None].unbind(
        1
    )
    centres = torch.arange(size, device=canvas.device) + 0.5
    places = corner + across * centres[:, None] + down * centres[:, None, None]
    inside = ((places >= 0) & (places <= extent)).all(3)
    places = places.clamp_(min=0.5).minimum(extent - 0.5)  # so that an edge is not mixed with the canvas
    grid = torch.stack([places[..., 0] / canvas.shape[3], places[..., 1] / canvas.shape[2]], 3)
    return F.grid_sample(canvas, grid.mul_(2).sub_(1), align_corners=False).mul_(inside[:, None])


def _blurred(batch: Tensor, views: Sequence[View]) -> Tensor:
    """Each channel of each view is a group of one convolution down and one across."""
    deviations = torch.tensor([view.blur or 1e-3 for view in views]).repeat_interleave(3)
    weights = (-0.5 * (torch.arange(-BLUR_REACH, BLUR_REACH + 1) / deviations[:, None]).square()).softmax(1)
    weights = to_device(weights, batch.device)[:, None]
    planes = F.pad(batch, [BLUR_REACH] * 4, mode="replicate").flatten(0, 1)
    for kernel in (weights[..., None], weights[:, None]):
        planes = F.conv2d(planes, kernel, groups=len(weights))
    return planes.unflatten(0, (-1, 3))


def _tiled(batch: Tensor, views: Sequence[View]) -> Tensor:
    size = batch.shape[2]
    start, side = tile_cuts(size)
    for number, view in enumerate(views):
        if view.tiles:
            inner = batch[number, :, start : start + 3 * side, start : start + 3 * side]
            tiles = [tile for row in inner.chunk(3, 1) for tile in row.chunk(3, 2)]
            rows = [torch.cat([tiles[each] for each in view.tiles[at : at + 3]], 2) for at in (0, 3, 6)]
            batch[number] = F.interpolate(torch.cat(rows, 1)[None], size, mode="bilinear")[0]
    return batch
