"""H. It stands apart from the other metrics so that a report can use it without loading torch."""

import numpy as np


def harmonic(unseen: np.ndarray, seen: np.ndarray) -> np.ndarray:
    return 2 * unseen * seen / np.maximum(unseen + seen, 1e-300)
