"""Limits, set well above real use, past which an input is refused before it can exhaust the machine."""

from pathlib import Path

from zoo_core.interfaces.errors import ZooError

MOST = {"rows": 20_000_000, "classes": 200_000, "features a row": 65_536, "entries a class vector": 65_536}
GIGABYTES = {"text": 2, "arrays": 64}


def check_size(path: Path, kind: str) -> None:
    """For a file that is about to be read whole."""
    if path.is_file() and (size := path.stat().st_size / 1e9) > GIGABYTES[kind]:
        way = "Save the numbers as .npy" if kind == "text" else "Use fewer rows"
        raise ZooError(f"{path} is {size:.0f} GB, and the limit for {kind} is {GIGABYTES[kind]} GB. {way}.")


def excess(features: tuple[int, ...], class_vectors: tuple[int, ...]) -> list[str]:
    """What is too large about these two shapes."""
    counts = zip(MOST.items(), (features[0], class_vectors[0], features[1], class_vectors[1]), strict=True)
    return [
        f"There are {count:,} {what}, and the limit is {most:,}. Use fewer."
        for (what, most), count in counts
        if count > most
    ]
