"""A whole method as one plain `nn.Module`, which knows nothing of the zoo.

    class Model(nn.Module):
        def __init__(self, features, attributes, hidden=512): ...  # further arguments are its options
        def forward(self, rows, class_vectors): ...                # [batch, classes]
        def loss(self, rows, labels, class_vectors): ...           # a scalar; the vectors are the seen classes'

It is registered as a comparator, and a recipe trains it with the loss `own`.
"""

from functools import cache
from inspect import Parameter, getdoc, signature
from typing import Any, cast

from pydantic import create_model
from torch import Tensor, nn

from zoo_core.interfaces.batch import Batch
from zoo_core.interfaces.options import Settings
from zoo_core.interfaces.part import Part, Parts
from zoo_core.interfaces.roles import Comparator, Loss


class _Plain(Comparator):
    kind: Any

    def __init__(self, options: Settings, parts: Parts) -> None:
        super().__init__(options, parts)
        self.module = self.kind(parts.embedder.widths["embedding"], parts.sizes.attributes, **dict(options))

    @classmethod
    def offers(cls, options: Settings) -> list[str]:
        return ["loss"] if hasattr(cls.kind, "loss") else []

    def forward(self, embeddings: Tensor, class_vectors: Tensor) -> Tensor:
        return self.module(embeddings, class_vectors)


def _field(argument: Parameter) -> tuple[Any, Any]:
    """Its type is its annotation, or else its default's."""
    default = ... if argument.default is Parameter.empty else argument.default
    guessed = Any if default in (..., None) else type(default)
    return guessed if argument.annotation is Parameter.empty else argument.annotation, default


def as_comparator(kind: Any) -> Any:
    """A part around a plain module's class. Anything else comes back as it is."""
    return (
        _wrapped(cast(Any, kind))
        if isinstance(kind, type) and issubclass(kind, nn.Module) and not issubclass(kind, Part)
        else kind
    )


@cache
def _wrapped(kind: type) -> type:
    arguments = list(signature(kind, eval_str=True).parameters.values())
    if len(arguments) < 2 or arguments[0].kind is Parameter.VAR_POSITIONAL:
        return kind  # which is then refused as no comparator
    fields: dict[str, Any] = {
        each.name: _field(each) for each in arguments[2:] if each.kind is not Parameter.VAR_KEYWORD
    }
    options = create_model("Options", __base__=Settings, **fields)
    return type(
        kind.__name__, (_Plain,), {"kind": kind, "Options": options, "__doc__": kind.__doc__ and getdoc(kind)}
    )


class OwnLoss(Loss):
    """module.loss(h, y, a), of a comparator that is a plain module with such a method.

    Shapes: embedding [batch, width], labels [batch], [seen, attributes] -> a scalar.
    Source: this project.
    """

    @classmethod
    def needs(cls, options: Settings) -> list[str]:
        return ["comparator.loss", "embedder"]

    def forward(self, batch: Batch) -> Tensor:
        module = cast(_Plain, self.parts.comparator).module
        return module.loss(batch.embedded("real")["embedding"], batch.labels, batch.class_vectors)
