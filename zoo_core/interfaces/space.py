"""Whether features and class vectors share a space, as a vision-language model's do."""

import torch
from torch import Tensor
from torch.nn import functional as F

from zoo_core.interfaces.fitting import CHUNK, class_sums

MOST_ROWS = 8192


def share_a_space(rows: Tensor, labels: Tensor, vectors: Tensor, expected: bool = False) -> bool:
    """Whether the nearest of these classes' vectors tells a row's class, beyond what luck allows.

    Once centred, a class's mean and its vector have a cosine of 0 +- 1 / sqrt(width) in unrelated spaces. The mean
    over classes must lie 5 such errors above that, and accuracy a tenth of the way from chance to 100%.
    Where one model is known to have made both, and so it is `expected`, the accuracy will do.
    """
    if rows.shape[1] != vectors.shape[1]:
        return False
    if len(vectors) < 2:
        return expected
    step = -(-len(rows) // MOST_ROWS)
    rows, labels, vectors = F.normalize(rows[::step], dim=1), labels[::step], F.normalize(vectors, dim=1)
    sums, counts = class_sums(rows, labels, len(vectors))
    present = counts[:, 0] > 0
    means, own = (sums / counts)[present], vectors[present]
    cosine = F.cosine_similarity(means - means.mean(0), own - own.mean(0)).mean()
    nearest = torch.cat([(chunk @ vectors.T).argmax(1) for chunk in rows.split(CHUNK)])
    chance, accuracy = 1 / len(vectors), (nearest == labels).float().mean()
    return bool(
        (expected or cosine * (rows.shape[1] * (len(own) - 1)) ** 0.5 > 5) and accuracy > 0.1 + 0.9 * chance
    )
