"""What a result says beside its scores."""

import numpy as np

from zoo_core.data.copies import originals_of
from zoo_core.data.dataset import Dataset
from zoo_core.data.settings import Setting
from zoo_core.data.summary import has_photos
from zoo_core.evaluation.metrics import Metrics
from zoo_core.recipes.check import needs_of
from zoo_core.recipes.resolve import ResolvedRecipe
from zoo_core.registry.plugins import Registry


def run_notes(resolved: ResolvedRecipe, data: Dataset, registry: Registry) -> list[str]:
    recipe, chain = resolved.recipe, resolved.recipe.chain()
    notes = [
        *data.notes,
        *data.copy_notes(),
        *(link.adapted for link in chain if link.adapted),
        *resolved.notes,
    ]
    if resolved.could_take_images and chain[0].input == "features" and has_photos(data):
        notes.append(f"{data.name} has photos: `--input images` trains {chain[0].name} on them.")
    if "unseen vectors" in needs_of(recipe, registry):
        notes.append("Training used the unseen classes' vectors, so this run is not strictly inductive.")
    if "shared space" in needs_of(recipe, registry) and not (data.names_are_embedded or data.shares_a_space):
        notes.append(
            f"Warning: the training rows suggest that features and class vectors share no space, as {recipe.name} needs."
        )
    if recipe.preset == "fast" and (paper := resolved.document.paper_flag(data.name)):
        notes.append(f"This is the fast preset. `{paper}` gives the published settings.")
    return notes


def setting_notes(setting: Setting, data: Dataset) -> list[str]:
    if setting.unlabelled == "unseen":
        return ["This is an oracle: the pool tells training which test rows are of unseen classes."]
    if not isinstance(data.pool, np.ndarray):
        return []
    tested = data.features[np.concatenate([data.test_seen, data.test_unseen])]
    few = np.concatenate([data.pool[:, :64], tested[:, :64]])
    copies = int((originals_of(few)[len(data.pool) :] < len(data.pool)).sum())
    return [f"{copies:,} of the test rows are also in the pool, without their labels."] if copies else []


def score_notes(metrics: Metrics, tested: int, data: Dataset) -> list[str]:
    notes = []
    if not len(data.labels):
        return [
            "The data set has no photos or rows, so nothing is scored. The model is ready for `zoo predict`."
        ]
    if not len(data.unseen):
        notes.append(
            "No class is unseen yet, so S is the only score. `zoo predict --classes FILE` adds some."
        )
    elif metrics.unseen is None:
        notes.append("No test row is of an unseen class, so U, H, ZSL and AUSUC cannot be measured.")
    elif tested < len(data.unseen):
        notes.append(
            f"U and ZSL cover the {tested} unseen classes that have test rows; all {len(data.unseen)} compete."
        )
    if metrics.seen is None:
        notes.append("No test row is of a seen class, so S, H and AUSUC cannot be measured.")
    if metrics.harmonic == 0:
        notes.append(
            f"Warning: H is 0, since no {'unseen' if metrics.seen else 'seen'} class's row is classified correctly."
        )
    chance = 100 / max(len(data.unseen), 1)
    if metrics.zsl is not None and len(data.unseen) > 1 and metrics.zsl < min(1.5 * chance, chance + 10):
        notes.append(
            f"Warning: ZSL top-1 is near chance ({chance:.1f}), so the model has learnt little of unseen classes."
        )
    return notes
