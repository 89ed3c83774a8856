"""What all figures share: they are one column of a paper wide, and their text is legible there."""

import io
import warnings
from collections.abc import Callable, Iterable
from typing import Any

from zoo_core.interfaces.errors import extra
from zoo_core.reporting.text import printable

KINDS = ("png", "pdf", "svg")
WIDTH, HEIGHT, SMALL = 3.3, 2.5, 7  # inches, and the least size of any text in points
SEEN, UNSEEN, FAINT = "#3b6fb6", "#e07b39", "#8a93a3"
STYLE = {
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "font.size": 8,
    **dict.fromkeys(["axes.titlesize", "figure.titlesize", "figure.labelsize"], 8),
    **dict.fromkeys(["legend.fontsize", "xtick.labelsize", "ytick.labelsize"], SMALL),
    "legend.frameon": False,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "svg.fonttype": "none",
    "svg.hashsalt": "zoo",
}
Plot = Callable[[Any], None]  # draws on a figure, whose height it may change


def rendered(plot: Plot, kinds: Iterable[str]) -> dict[str, bytes]:
    matplotlib, found = extra("matplotlib", "plots"), {}
    from matplotlib.figure import Figure

    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        plot(figure := Figure((WIDTH, HEIGHT), dpi=300, layout="constrained"))
        for kind in kinds:
            figure.savefig(out := io.BytesIO(), format=kind)
            found[kind] = out.getvalue()
    return found


def short(name: str, most: int = 22) -> str:
    """A name's two ends, since either may be what tells it from others."""
    name = printable(name)
    return name if len(name) <= most else f"{name[: most // 2]}…{name[1 - most // 2 :]}"
