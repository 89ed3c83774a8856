"""Rows that are copies of one another. On both sides of a split, they would flatter the scores."""

import hashlib

import numpy as np


def originals_of(features: np.ndarray) -> np.ndarray:
    """For each row, the number of the first row that is identical to it. Identical photos give identical rows."""
    # A few columns rule out nearly every row, so that only the rest are read whole. Adding 0 makes -0 into 0.
    few = (features[:, :16] + np.float32(0)).astype(np.float32).view(np.uint32)
    marks = few @ np.random.default_rng(0).integers(1 << 63, size=few.shape[1], dtype=np.uint64)
    _, groups, counts = np.unique(marks, return_inverse=True, return_counts=True)
    originals, first = np.arange(len(features)), dict[bytes, int]()
    for row in np.flatnonzero(counts[groups] > 1).tolist():
        originals[row] = first.setdefault(hashlib.sha256(features[row] + np.float32(0)).digest(), row)
    return originals
