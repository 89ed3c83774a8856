"""Vectors of descriptions and of names, through a sentence-transformers model."""

import hashlib
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from zoo_core.interfaces.errors import ZooError, extra, some
from zoo_core.system.files import cache_dir, staged

TEXT_MODEL = "sentence-transformers/all-mpnet-base-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


@contextmanager
def quietly() -> Iterator[None]:
    """Without transformers' reports on loading. A download keeps its bar."""
    logs = extra("transformers", "text").utils.logging
    level = logs.get_verbosity()
    hook = logs.set_tqdm_hook(lambda make, given, named: make(*given, **named | {"disable": True}))
    logs.set_verbosity_error()
    try:
        yield
    finally:
        logs.set_tqdm_hook(hook)
        logs.set_verbosity(level)


def _encoder(model: str) -> Any:
    library = extra("sentence_transformers", "text")
    try:
        with quietly():
            return library.SentenceTransformer(model, device="cpu")
    except Exception as error:  # the hub's client and transformers each have their own
        cause = " ".join(str(error).split())[:200]
        raise ZooError(
            f"The text model {model} could not be loaded ({cause}). Check its name, or give a folder."
        ) from error


def embed_phrases(phrases: list[str], model: str) -> np.ndarray:
    """A unit vector for each. Those of a model from the hub are kept in the cache, since loading it takes seconds."""
    path = cache_dir() / "phrases" / f"{hashlib.sha256(repr((model, phrases)).encode()).hexdigest()[:24]}.npy"
    with suppress(OSError, ValueError, EOFError):
        return np.load(path)
    found = (
        _encoder(model).encode(phrases, normalize_embeddings=True, show_progress_bar=False).astype(np.float32)
    )
    if not Path(model).exists():
        with staged(path) as partial:
            np.save(partial, found)
    return found


def embed_descriptions(names: list[str], descriptions: list[list[str]], model: str) -> np.ndarray:
    """A unit vector for each class: the mean over its texts, each the mean over pieces that the model takes whole."""
    encoder = _encoder(model)
    pieces, owners, weights, unread = [], [], [], []
    for place, texts in enumerate(descriptions):
        for text in texts:
            starts, share = _tokens(encoder.tokenizer, text)
            own = _pieces(text, starts, (encoder.max_seq_length or 512) - 2)
            pieces += own
            owners += [place] * len(own)
            weights += [1 / len(own)] * len(own)
            unread += [f"'{names[place]}'"] if share > 0.5 else []
    if unread:
        way = (
            "one that knows their language"
            if MULTILINGUAL.endswith(model)
            else f"`--text-model {MULTILINGUAL}`"
        )
        raise ZooError(
            f"{model} cannot read most of the descriptions of {some(list(dict.fromkeys(unread)))}. "
            f"Translate them, or import with {way}."
        )
    found = encoder.encode(pieces, normalize_embeddings=True, show_progress_bar=False).astype(np.float32)
    vectors = np.zeros((len(descriptions), found.shape[1]), dtype=np.float32)
    np.add.at(vectors, owners, found * np.array(weights, dtype=np.float32)[:, None])
    several = np.bincount(owners) > 1
    vectors[several] /= np.linalg.norm(vectors[several], axis=1, keepdims=True)
    return vectors


def _tokens(tokenizer: Any, text: str) -> tuple[list[int], float]:
    """Where each token starts, and the share of the text that the model cannot read.

    That is what it has no token for, and any other script than Latin that it only spells out letter by letter.
    """
    if not getattr(tokenizer, "is_fast", False):  # a model of static word vectors, which has no limit either
        return [], 0.0
    found = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
    spans = found["offset_mapping"]
    unknown = {
        at
        for token, span in zip(found["input_ids"], spans, strict=True)
        if token == tokenizer.unk_token_id
        for at in range(*span)
    }
    spelt = {start for start, end in spans if end - start == 1 and text[start] > "\u024f"}
    letters = [at for at, letter in enumerate(text) if letter.isalpha()]
    if tokenizer.unk_token_id not in tokenizer("猫鸟铁", add_special_tokens=False)["input_ids"]:
        spelt = {
            at for at in spelt if unicodedata.east_asian_width(text[at]) != "W"
        }  # there a character is a word
    lost = unknown | spelt
    return [start for start, _ in spans], sum(at in lost for at in letters) / max(len(letters), 1)


def _pieces(text: str, starts: list[int], most: int) -> list[str]:
    """Pieces of equal length. A little room is left, since a word that is cut may then take more tokens."""
    count = 1 if len(starts) <= most else -(-len(starts) // max(most - 8, 1))
    cuts = [starts[len(starts) * piece // count] for piece in range(1, count)]
    return [text[start:end] for start, end in pairwise([0, *cuts, len(text)])]
