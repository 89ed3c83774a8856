"""A photo beside the reasons for its class, as one picture."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np

from zoo_core.interfaces.photos import Photo, View, centre_view

if TYPE_CHECKING:
    from PIL.Image import Image

SIDE, GAP, LINE, LETTERS = 224, 10, 18, 32  # pixels, and letters in a caption's line


def _lit(photo: Image, regions: list[list[float]]) -> Image:
    """The photo, dimmed where the regions count for little."""
    from PIL import Image

    grid = np.array(regions, dtype=np.float32)
    light = (grid - grid.min()) / (np.ptp(grid) or 1) if np.ptp(grid) else np.ones_like(grid)
    mask = Image.fromarray((30 + 225 * light).astype(np.uint8)).resize(photo.size, Image.Resampling.BICUBIC)
    return Image.composite(photo, Image.new("RGB", photo.size, (10, 16, 48)), mask)


def picture_of(photo: Photo, view: View | None, record: dict[str, Any]) -> Image:
    """`view` is how the model cut the photo, which its regions are laid over."""
    from PIL import Image, ImageDraw, ImageFont

    reasons, best = record["explanation"], record["top"][0]
    shown = Image.fromarray(view(photo) if view else centre_view(photo, SIDE, 1)).resize((SIDE, SIDE))
    panels = [(shown, "the photo")]
    panels += [
        (_lit(shown, each["regions"]), f"{each['attribute']} ({each['share']:.0%})")
        for each in reasons.get("attributes", ())
    ]
    panels += [
        (
            Image.fromarray(centre_view(each["photo"], SIDE, 1)),
            f"training photo, cosine {each['cosine']:.2f}: {each['class']}",
        )
        for each in reasons.get("nearest", ())
    ]
    title = best["class"] + (
        "" if best["probability"] is None else f", probability {best['probability']:.2f}"
    )
    lines = [f"None of these. The nearest class is {title}" if record["rejected"] else title]
    if sources := reasons.get("built_from"):
        named = ", ".join(f"{each['class']} ({each['weight']:.2f})" for each in sources)
        lines += textwrap.wrap(f"This class had no training photos. It was built from {named}.", 4 * LETTERS)

    top = GAP + LINE * len(lines) + GAP
    picture = Image.new(
        "RGB", (GAP + max(len(panels), 4) * (SIDE + GAP), top + SIDE + 2 * LINE + GAP), "white"
    )
    pen, font = ImageDraw.Draw(picture), ImageFont.load_default(13)
    for place, line in enumerate(lines):
        pen.text(
            (GAP, GAP + LINE * place - 2),
            " ".join(line.split()),
            "black",
            font if place else ImageFont.load_default(16),
        )
    for place, (panel, caption) in enumerate(panels):
        picture.paste(panel, (left := GAP + place * (SIDE + GAP), top))
        pen.text((left, top + SIDE + 3), textwrap.fill(caption, LETTERS, max_lines=2), "black", font)
    return picture
