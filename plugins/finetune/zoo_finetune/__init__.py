"""A backbone that is trained on the seen classes, for other methods to take their features from."""

from zoo_core.interfaces.hooks import hooks_for

PARTS = [
    ("embedder", "pooled_backbone", "parts:PooledBackbone", "The mean of a timm backbone's final map"),
    ("loss", "seen_entropy", "parts:SeenEntropy", "Cross-entropy of a layer over the seen classes"),
]

zoo_parts, zoo_recipes = hooks_for(__name__, PARTS)
