"""ZeroDiff: features from a diffusion model of four steps, which three critics train (Ye et al., ICLR 2025)."""

from zoo_core.interfaces.hooks import hooks_for

PARTS = [
    ("generator", "diffusion", "generator:DiffusionGenerator", "ZeroDiff's two denoisers, R and G"),
    ("critic", "mutual_critics", "critics:MutualCritics", "ZeroDiff's three critics of features"),
    (
        "module",
        "representation_critics",
        "critics:RepresentationCritics",
        "Its two critics of representations",
    ),
    (
        "loss",
        "representation_distance",
        "losses:RepresentationDistance",
        "Those two critics' Wasserstein terms",
    ),
    ("loss", "representation_penalty", "losses:RepresentationPenalty", "Their gradient penalties"),
    ("loss", "representation_adversarial", "losses:RepresentationAdversarial", "R's side of that WGAN"),
    ("loss", "mutual_learning", "losses:MutualLearning", "Makes the three critics agree on each row"),
]

zoo_parts, zoo_recipes = hooks_for(__name__, PARTS)
