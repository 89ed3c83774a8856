"""CE-GZSL: Han, Fu, Chen and Yang, "Contrastive Embedding for Generalized Zero-Shot Learning", CVPR 2021."""

from zoo_core.interfaces.hooks import hooks_for

PARTS = [
    ("embedder", "contrastive", "embedder:Contrastive", "CE-GZSL's embedding E and projection head H"),
    ("embedder", "semantic", "basic:Semantic", "A linear map into the class vectors' space"),
    ("comparator", "relation", "comparator:Relation", "CE-GZSL's F: an MLP on each (embedding, class) pair"),
    ("comparator", "dot", "basic:Dot", "The dot product of embedding and class vector"),
    ("loss", "instance_contrast", "instance:InstanceContrast", "Pulls projections of one class together"),
    ("loss", "class_contrast", "comparator:ClassContrast", "Cross-entropy of the comparator's scores"),
    ("loss", "ranking", "basic:Ranking", "Hinge between the true class and one drawn at random"),
]

zoo_parts, zoo_recipes = hooks_for(__name__, PARTS)
