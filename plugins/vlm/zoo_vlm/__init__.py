"""Methods that start from a vision-language model's embeddings."""

from zoo_core.interfaces.hooks import hooks_for

PARTS = [
    ("classifier", "zeroshot", "zero_shot:ZeroShot", "The cosine to each class's text embedding"),
    ("classifier", "gda", "gda:GDA", "Zero-shot plus Gaussian discriminant analysis"),
    ("classifier", "tip_cache", "tip:TipCache", "Zero-shot plus Tip-Adapter's cache of training rows"),
    ("classifier", "clap", "clap:CLAP", "Prototypes that are trained near their text embeddings"),
    (
        "classifier",
        "mlp_softmax",
        "mlp:MLPSoftmax",
        "GenZSL's three-layer softmax on real and synthetic rows",
    ),
    ("scaler", "less_first", "genzsl:LessFirst", "Unit rows, less their first singular component"),
    ("generator", "induction", "genzsl:Induction", "GenZSL's VAE, from rows of the nearest seen classes"),
    ("stage", "referents", "genzsl:Referents", "Gives GenZSL's generator its rows of each seen class"),
    ("loss", "induction_error", "genzsl:InductionError", "That VAE's squared error and KL term"),
    ("loss", "target_contrast", "genzsl:TargetContrast", "Contrasts synthetic rows with their class vectors"),
]

zoo_parts, zoo_recipes = hooks_for(__name__, PARTS)
