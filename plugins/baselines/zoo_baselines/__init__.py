"""Parts that several methods share."""

from pathlib import Path

from zoo_core.interfaces.hooks import PartEntry, hookimpl

PARTS = [
    ("scaler", "minmax", "scalers:MinMax", "Each dimension to [0, 1]"),
    ("scaler", "unit", "scalers:Unit", "Each row to one length"),
    ("scaler", "centred", "scalers:Centred", "Each row to unit length, centred, and to one length again"),
    ("scaler", "principal", "scalers:Principal", "Square root, unit length, leading principal components"),
    ("scaler", "span", "scalers:Span", "Class vectors, centred and cut to the seen classes' span"),
    ("embedder", "identity", "embedders:Identity", "The features themselves"),
    ("generator", "mlp", "generator:MLPGenerator", "Conditional MLP with one hidden layer"),
    ("critic", "mlp", "critic:MLPCritic", "Conditional WGAN critic; closed-form gradient penalty"),
    ("loss", "wasserstein", "wgan:Wasserstein", "The critic's mean on synthetic rows less that on real ones"),
    ("loss", "gradient_penalty", "wgan:GradientPenalty", "Keeps the critic's slope near 1"),
    ("loss", "adversarial", "wgan:Adversarial", "The generator's side of the WGAN"),
    ("classifier", "softmax", "softmax:Softmax", "Linear softmax on real and synthetic embeddings"),
    ("classifier", "nearest", "nearest:Nearest", "The class that the comparator scores highest"),
]


@hookimpl
def zoo_parts() -> list[PartEntry]:
    return [PartEntry(role, name, f"{__name__}.{target}", summary) for role, name, target, summary in PARTS]


@hookimpl
def zoo_recipes() -> list[Path]:
    return sorted(Path(__file__).parent.glob("recipes/*.toml"))
