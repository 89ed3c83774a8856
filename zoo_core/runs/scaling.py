"""Features that are no network's: which scalings of their columns validation chooses among."""

import torch
from torch import Tensor

from zoo_core.data.dataset import Dataset
from zoo_core.model.units import in_mixed_units
from zoo_core.recipes.recipe import Recipe

NARROW, MOST_ROWS = 128, 4096  # a network's features are hardly ever narrower


def _looks_like_a_table(rows: Tensor) -> bool:
    """Few columns, of which one spreads 5 times as far as another or a tenth have long tails; or many, in mixed units."""
    if rows.shape[1] >= NARROW:
        return in_mixed_units(rows)
    spread, mean = torch.std_mean(rows.double(), dim=0, correction=0)
    if not (varies := spread > 0).any():
        return False
    kurtosis = ((rows - mean) / spread)[:, varies].pow(4).mean(0)
    return bool(spread.max() > 5 * spread[varies].min() or kurtosis.quantile(0.9) > 6) or in_mixed_units(rows)


def scalings_for(recipe: Recipe, dataset: Dataset) -> list[str | None]:
    """None stands for the columns as they are. The first is used unless validation speaks against it."""
    first = recipe.chain()[0]
    if not first.scalings or first.input != "features" or "column_scaler" in first.parts:
        return [None]
    if dataset.shares_a_space or not len(dataset.trainval):
        return [None]
    rows = torch.from_numpy(dataset.features[dataset.trainval[:: -(-len(dataset.trainval) // MOST_ROWS)]])
    if not _looks_like_a_table(rows):
        return [None]
    # On a few held-out classes the columns as they are can win by luck, and the units would then decide the result.
    return list(first.scalings) if rows.shape[1] < NARROW else [None, *first.scalings]
