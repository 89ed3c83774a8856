"""How names are compared, and the words that tables commonly use.

Values decide what a column is. These words only settle what the values leave open.
"""

import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal

import numpy as np

NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,3})?", re.IGNORECASE)
CLASS = ("class", "class name", "classname", "name", "label", "category", "labels", "target", "classes")
TEXT = re.compile(r"(class )?(description|text|sentence|caption|definition)s? ?\d*")
GROUP = re.compile(r"((cv|test) )?(k ?)?fold")  # of a cross-validation
REMARK = re.compile(r"(remark|note|comment)s?")
INDEX = re.compile(r"|index|level \d|unnamed: \d+|index level \d")  # what pandas calls its own numbering
KEY = re.compile(
    rf"{INDEX.pattern}|#|row|file ?(name)?|path|images?|photo|"
    r"((class|image|label|file|sample|row) ?)?(id|idx|index|no\.?|nr|number)|.* id"
)
FILE = re.compile(r".+\.(jpe?g|png|webp|bmp|gif|tiff?|wav|mp3|flac|mp4|txt|npy)", re.IGNORECASE)
TOTAL = re.compile(r"((grand|sub) ?)?totals?\W*(\(.*\))?|sum|gesamt|summe")
SUMMARY = re.compile(rf"{TOTAL.pattern}|mean|average|median|std")
ROLES = {
    "seen": "seen",
    "train": "seen",
    "unseen": "unseen",
    "test": "unseen",
    "val": "val",
    "validation": "val",
}
SPLITS = (
    dict.fromkeys(("train", "training", "trainval"), "train")
    | dict.fromkeys(("val", "validation", "valid", "dev"), "val")
    | dict.fromkeys(("test", "testing", "test seen", "test unseen"), "test")
)


def tidy(text: str) -> str:
    """One spelling for accents and spaces. macOS, for one, stores an accent apart from its letter."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def folded(text: str) -> str:
    """What names are sorted by."""
    return tidy(text).casefold()


def key_of(name: str) -> str:
    """What two names share if they are the same name. C, C+ and C++ still differ."""
    return folded(name).replace("_", " ").replace("+", " ")


def heading_of(cell: str) -> str:
    """`ClassID`, `class_id` and `Class-ID` as "class id"."""
    return folded(re.sub(r"[_-]|(?<=[a-z])(?=[A-Z])", " ", cell))


def is_usual_heading(cell: str) -> bool:
    word = heading_of(cell)
    return bool(
        word
        and (
            word in (*CLASS, "role", "split", "seen", "unseen") or KEY.fullmatch(word) or TEXT.fullmatch(word)
        )
    )


def lookup(cells: Sequence[str], names: Sequence[str]) -> np.ndarray:
    """Each cell's place among the names, or -1. A number matches however it is written: 7, 007 or 7.0e0."""
    places: dict[object, int] = {Decimal(name): at for at, name in enumerate(names) if NUMBER.fullmatch(name)}
    places |= {key_of(name): at for at, name in enumerate(names)}
    exact = {name: at for at, name in enumerate(names)}

    def place(cell: str) -> int:
        found = exact[cell] if cell in exact else places.get(key_of(cell), -1)
        return places.get(Decimal(cell), -1) if found < 0 and NUMBER.fullmatch(cell) else found

    found = {cell: place(cell) for cell in set(cells)}
    return np.fromiter(map(found.__getitem__, cells), np.int64, len(cells))
