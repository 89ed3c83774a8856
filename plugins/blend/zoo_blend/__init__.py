"""`blend`: the zoo's own recipe."""

from zoo_core.interfaces.hooks import hooks_for

PARTS = [
    (
        "scaler",
        "within_class",
        "axes:WithinClassAxes",
        "Principal components, turned to the axes of within-class spread",
    ),
    (
        "classifier",
        "kernel_means",
        "means:KernelMeans",
        "Cosine to class means, predicted by kernel ridge regression",
    ),
    (
        "classifier",
        "prior_means",
        "prior:PriorMeans",
        "kernel_means, starting from plain zero-shot where features and class vectors share a space",
    ),
]

zoo_parts, zoo_recipes = hooks_for(__name__, PARTS)
