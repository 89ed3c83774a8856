"""Class vectors from names and descriptions, through an image-text model's own text tower."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from zoo_core.data.importer.words import folded, tidy
from zoo_core.interfaces.errors import ZooError, some
from zoo_core.interfaces.progress import Progress

if TYPE_CHECKING:
    from zoo_core.data.photos.hub import HubModel

PROMPTS = ("a photo of a {}.",)
PLACE = re.compile(r"\{(name|class|label|0)?\}")
NUMBERED = re.compile(r"(\d+)[.)_ -]+(?=[^\W\d_])")
SURELY_NUMBERED = re.compile(r"(\d+[.)][_ ]*|0\d+[_ -]+|n\d{8}[_ -]+)(?=[^\W\d_])")  # the last is WordNet's


class Unreadable(ZooError):
    """Names in a script that the tokenizer does not have."""


def checked_prompts(given: str | Sequence[str]) -> list[str]:
    prompts = [given] if isinstance(given, str) else list(given or PROMPTS)
    if bare := [f"'{each}'" for each in prompts if not PLACE.search(each)]:
        raise ZooError(
            f"The prompt {some(bare)} has no {{}} for the class's name. Write it as '{PROMPTS[0]}'"
        )
    return prompts


def cleaned(names: Sequence[str]) -> list[str]:
    """`012.Yellow_headed_Blackbird` as "Yellow headed Blackbird", and `PolarBear` as "Polar Bear".

    A number in front that could be part of the name, as in `2_euro`, goes only if it numbers all of the names.
    """
    found = [match for name in names if (match := NUMBERED.match(name))]
    numbers, rests = {int(each[1]) for each in found}, {folded(each.string[each.end() :]) for each in found}
    counted = 2 < len(names) == len(numbers) == len(rests) and max(numbers) - min(numbers) < 2 * len(names)
    starts = ((NUMBERED if counted else SURELY_NUMBERED).match(name) for name in names)
    bare = (name[start.end() :] if start else name for name, start in zip(names, starts, strict=True))
    return [tidy(re.sub(r"_|(?<=\w)\+(?=\w)|(?<=[a-z]{3})(?=[A-Z][a-z])", " ", name)) for name in bare]


def embed_classes(
    model: HubModel,
    names: Sequence[str],
    descriptions: Sequence[Sequence[str]] | None,
    prompts: Sequence[str],
    progress: Progress,
) -> np.ndarray:
    """unit(mean of the unit embeddings), over each prompt filled with the cleaned name, and with it and a description.

    The name counts for a half where there are descriptions. One that is too long is cut into pieces.
    """
    texts, owners, weights, unread = [], [], [], []
    for place, (name, own) in enumerate(zip(names, descriptions or [[]] * len(names), strict=True)):
        room = model.most_tokens - max(len(_tokens(model, _filled(each, name))) for each in prompts) - 4
        shares = [(name, 1.0)]
        for text in own:
            pieces = _pieces(text, -(-len(_tokens(model, text)) // max(room, 8)))
            shares += [(f"{name}, {piece.rstrip('.')}", 1 / len(own) / len(pieces)) for piece in pieces]
        for words, share in shares:
            texts += [_filled(each, words) for each in prompts]
            owners += [place] * len(prompts)
            weights += [share] * len(prompts)
        unread += [f"'{name}'"] if all(_is_unknown(model, text) for text in (name, *own)) else []
    if unread:
        raise Unreadable(
            f"{model.name} cannot read the names {some(unread)}. Translate them, add descriptions in English, "
            "or import with a multilingual backbone, such as google/siglip2-base-patch16-224."
        )
    found = model.embed_texts(texts, progress) * np.array(weights, dtype=np.float32)[:, None]
    vectors = np.zeros((len(names), found.shape[1]), dtype=np.float32)
    np.add.at(vectors, owners, found)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _filled(prompt: str, words: str) -> str:
    return PLACE.sub(lambda _: words, prompt)


def _tokens(model: HubModel, text: str) -> list[int]:
    return model.tokenizer(text.lower(), add_special_tokens=False, verbose=False)["input_ids"]


def _is_unknown(model: HubModel, text: str) -> bool:
    """Whether most of its letters are lost on the way to tokens and back."""
    kept = model.tokenizer.decode(_tokens(model, text), skip_special_tokens=True)
    return 2 * sum(map(str.isalnum, kept)) < max(sum(map(str.isalnum, text)), 1)


def _pieces(text: str, count: int) -> list[str]:
    words = text.split()
    return [" ".join(each) for each in np.array_split(words, max(min(count, len(words)), 1))]
