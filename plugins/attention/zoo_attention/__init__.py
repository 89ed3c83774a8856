"""Methods that look for each attribute in the regions of a photo: DAZLE, TransZero and PSVMA."""

from zoo_core.interfaces.hooks import hooks_for

PARTS = [
    ("embedder", "dense_attention", "dazle:DenseAttention", "DAZLE's attention of each attribute over a map"),
    (
        "embedder",
        "attribute_transformer",
        "transzero:AttributeTransformer",
        "TransZero's encoder and decoder",
    ),
    ("embedder", "mutual_adaption", "psvma:MutualAdaption", "PSVMA's two blocks, on stored patch tokens"),
    ("embedder", "mutual_vit", "psvma_vit:MutualViT", "PSVMA's two blocks, around a ViT's last layer"),
    ("comparator", "evidence", "scores:Evidence", "The attributes' evidence times the class vector"),
    (
        "classifier",
        "stacked",
        "scores:Stacked",
        "The comparator's scores, with a fixed lead for unseen classes",
    ),
    ("loss", "all_class_entropy", "losses:AllClassEntropy", "Cross-entropy over seen and unseen classes"),
    ("loss", "self_calibration", "losses:SelfCalibration", "Leaves unseen classes some probability"),
    (
        "loss",
        "evidence_error",
        "losses:EvidenceError",
        "The evidence's squared error against the class vector",
    ),
    (
        "loss",
        "affinity_error",
        "losses:AffinityError",
        "That error, for each attribute's best match to a patch",
    ),
    ("loss", "debias", "losses:Debias", "Keeps seen classes' scores from being higher or wider spread"),
]

zoo_parts, zoo_recipes = hooks_for(__name__, PARTS)
