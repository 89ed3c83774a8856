"""Methods and parts that learn from unlabelled rows."""

from zoo_core.interfaces.hooks import hooks_for

PARTS = [
    (
        "refiner",
        "transclip",
        "transclip:TransCLIP",
        "A mixture of Gaussians on the pool, held to any model's probabilities",
    ),
    (
        "loss",
        "pool_critic",
        "critics:PoolCritic",
        "A WGAN between the pool and synthetic rows of all classes",
    ),
    (
        "loss",
        "descriptor_critic",
        "critics:DescriptorCritic",
        "A WGAN between decoded and real class vectors",
    ),
    (
        "loss",
        "pool_descriptor",
        "critics:PoolDescriptor",
        "The error of class vectors decoded from synthetic rows of all classes",
    ),
]

zoo_parts, zoo_recipes = hooks_for(__name__, PARTS)
