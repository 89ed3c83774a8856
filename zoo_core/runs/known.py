"""What a model needs for "none of these", from its data set's training rows."""

import numpy as np
import torch
from torch import Tensor

from zoo_core.data.dataset import Dataset
from zoo_core.data.settings import inputs_of
from zoo_core.interfaces.data import Inputs
from zoo_core.interfaces.fitting import ranks_in_class
from zoo_core.interfaces.progress import Progress
from zoo_core.interfaces.rows import joined
from zoo_core.model.familiarity import Familiarity
from zoo_core.model.network import Model
from zoo_core.runs.scaling import NARROW

MOST_ROWS, MOST_PHOTOS = 64, 16  # of each class


@torch.no_grad()
def plain_rows_of(model: Model, inputs: Inputs) -> Tensor:
    return joined(map(model.plain_rows, model.batches(inputs, Progress())), len(inputs))


def familiarity_of(model: Model, data: Dataset) -> Familiarity | None:
    """None without rows of two classes. A row's copies are left out, since they would vouch for it."""
    rows = data.trainval[np.unique(data.originals[data.trainval], return_index=True)[1]]
    rows = np.random.default_rng(model.seed).permutation(rows)
    ranks = ranks_in_class(torch.from_numpy(data.labels[rows])).numpy()
    rows = rows[ranks < (MOST_ROWS if data.takes == "features" else MOST_PHOTOS)]
    if len(np.unique(data.labels[rows])) < 2:
        return None
    plain = plain_rows_of(model, inputs_of(rows, data))
    shared = (
        data.takes == "features"
        and (data.names_are_embedded or data.shares_a_space)
        and "column_scaler" not in model.first.parts
    )
    table = "column_scaler" in model.first.parts or (plain.shape[1] < NARROW and not shared)
    vectors = torch.from_numpy(data.class_vectors[data.seen]).to(plain) if shared else None
    return Familiarity.of(plain, torch.from_numpy(data.labels[rows]).to(plain.device), not table, vectors)
