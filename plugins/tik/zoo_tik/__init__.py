"""TIK: the Dual-Contrastive Embedding Network (DCEN) of Wang, Chen, Min, Sun and Li, AAAI 2021."""

from zoo_core.interfaces.hooks import hooks_for

PARTS = [
    ("embedder", "backbone", "backbone:Backbone", "A timm backbone under TIK's two heads"),
    ("embedder", "trunk", "trunk:Trunk", "A residual trunk on stored features, under TIK's two heads"),
    (
        "comparator",
        "attribute_cosine",
        "semantic:AttributeCosine",
        "Cosine to encoded, maskable class vectors",
    ),
    ("loss", "alignment", "semantic:Alignment", "Pulls an embedding towards its class"),
    ("loss", "hardest_triplet", "semantic:HardestTriplet", "That pull, and a hinge on the best wrong class"),
    (
        "loss",
        "masked_attributes",
        "semantic:MaskedAttributes",
        "Decodes the clean class vector from a masked one",
    ),
    ("loss", "auxiliary", "semantic:Auxiliary", "A linear classifier of the seen classes, for training only"),
    ("loss", "moco", "moco:MoCo", "Tells instances apart, with a momentum encoder and a queue"),
    ("loss", "gate_entropy", "gate:GateEntropy", "Trains the gate as a classifier of the seen classes"),
    ("module", "second_order_gate", "gate:SecondOrderGate", "Seen-class logits from a map's second moments"),
    ("module", "linear_gate", "gate:LinearGate", "Seen-class logits from pooled features"),
    ("classifier", "gated", "gate:Gated", "The gate's class if it is sure, else the nearest unseen class"),
    ("batches", "photo_views", "photo_views:PhotoViews", "Two augmented views of each photo"),
    ("batches", "map_views", "views:MapViews", "Two crops of each photo's stored maps"),
    ("batches", "region_views", "views:RegionViews", "Two random draws of a frozen map's positions"),
    ("batches", "feature_views", "views:FeatureViews", "Two noisy copies of each feature row"),
]

zoo_parts, zoo_recipes = hooks_for(__name__, PARTS)
