"""What may be fitted: labelled rows, any shots and unlabelled rows, and what is known of the classes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Generic, Protocol, TypeVar

from torch import Tensor

from zoo_core.interfaces.maps import Maps
from zoo_core.interfaces.photos import Photos


class RowSource(Protocol):
    """Gives batches as a tensor does. It is one, or `Maps`, or what an image embedder prepared."""

    def split(self, most: int, /) -> Iterable[Tensor]: ...

    def index_select(self, dim: int, index: Tensor, /) -> Tensor: ...


Inputs = Tensor | Photos | Maps  # as a data set or a user gives them
In = TypeVar("In", covariant=True)
OPTIONAL = {
    "unlabelled": "unlabelled rows",
    "texts": "the classes' texts",
    "attribute names": "the attributes' names",
    "shared space": "features and class vectors from one vision-language model",
}


@dataclass(frozen=True)
class Classes:
    """What is known of each class, with the `seen` ones first. `vectors` holds [classes, width] by source."""

    names: list[str]
    seen: int
    vectors: Mapping[str, Tensor]
    source: str = "att"  # of `class_vectors`, which the class scaler and the roles work on
    texts: list[list[str]] | None = None
    attribute_names: list[str] | None = None
    shared_space: bool = False  # whether the training rows show that the vectors are in their space
    shot_classes: int = 0  # the last of the `seen` ones, which have only shots and are scored as unseen

    def __len__(self) -> int:
        return len(self.names)

    @property
    def class_vectors(self) -> Tensor:
        return self.vectors[self.source]

    def with_class_vectors(self, vectors: Tensor) -> "Classes":
        """Any other sources move to the same device."""
        others = {
            source: each.to(vectors.device) for source, each in self.vectors.items() if source != self.source
        }
        return replace(self, vectors={self.source: vectors, **others})


@dataclass(frozen=True)
class Labelled(Generic[In]):
    """Rows, each with its class's place among the `Classes`."""

    inputs: In
    labels: Tensor

    def __len__(self) -> int:
        return len(self.labels)


@dataclass(frozen=True)
class Evidence(Labelled[In]):
    """Copies of all that one pass may fit. It holds no data set, so no test label is within its reach.

    `inputs` and `labels` are of the seen classes, `shots` of unseen ones, and `unlabelled` of any.
    """

    classes: Classes
    shots: Labelled[In] | None = None
    unlabelled: In | None = None
    sets: tuple[int, ...] = ()  # the widths of several sets of features that lie side by side

    @property
    def class_vectors(self) -> Tensor:
        return self.classes.class_vectors

    @property
    def seen(self) -> int:
        return self.classes.seen

    def offers(self) -> set[str]:
        """Those of the `OPTIONAL` words, which a part may list in its `needs`, that it has."""
        alike = isinstance(self.inputs, Tensor) and self.inputs.shape[1] == self.class_vectors.shape[1]
        found = (self.unlabelled, self.classes.texts, self.classes.attribute_names, alike or None)
        return {word for word, value in zip(OPTIONAL, found, strict=True) if value is not None}

    def arrays(self) -> list[object]:
        shots = [self.shots.inputs, self.shots.labels] if self.shots else []
        return [self.inputs, self.labels, *self.classes.vectors.values(), *shots, self.unlabelled]


class TrainingData(Evidence[RowSource]):
    """The evidence as parts get it: scaled, prepared by the embedder, and on the device."""

    @property
    def features(self) -> Tensor:
        """`inputs`, for a part that needs "features"."""
        assert isinstance(self.inputs, Tensor)
        return self.inputs
