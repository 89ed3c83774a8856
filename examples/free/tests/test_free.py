import pytest
import torch
from zoo_free.parts import MarginCentre, Refined

from zoo_core.interfaces.batch import Batch, Rows
from zoo_core.interfaces.part import Parts, Sizes
from zoo_core.testing import check_part


@pytest.mark.parametrize("end", ["sigmoid", "unit"])
def test_the_embedder_keeps_its_contract(end):
    check_part("embedder", "refined", {"end": end})


@pytest.mark.parametrize("rival", ["random", "nearest"])
def test_the_loss_keeps_its_contract(rival):
    check_part("loss", "margin_centre", {"rival": rival})


def plain_parts(seen):
    """Parts whose embedder has h = mean = x, for rows of two non-negative numbers."""
    sizes = Sizes(features=2, attributes=2, seen=seen, classes=seen + 1)
    parts = Parts(sizes, {"embedder": "refined"}, lambda slot: embedder)
    embedder = Refined(Refined.Options(hidden=2), parts)
    embedder.hidden.weight.data = torch.eye(2)
    embedder.gaussian.weight.data = torch.eye(4, 2)
    return parts


def centre_loss(centres, rows, labels, **options):
    parts = plain_parts(len(centres))
    loss = MarginCentre(MarginCentre.Options(**options), parts)
    loss.centres.data = torch.tensor(centres)
    batch = Batch(Rows(torch.tensor(rows), torch.tensor(labels), None), torch.ones(len(centres), 2), parts)
    return loss(batch).item()


def test_the_embedding_is_features_hidden_layer_and_descriptor():
    # x = (0, -5) gives h = mean = (0, -1), whose sigmoid is (1/2, 1/(1 + e)).
    outputs = plain_parts(2).embedder.eval()(torch.tensor([[0.0, -5.0]]))
    assert outputs["embedding"][0].tolist() == pytest.approx([0, -5, 0, -1, 0.5, 1 / (1 + torch.e)])


def test_the_nearest_rival_on_paper():
    # (1, 0) of class 0: own 1, others 4 and 17, so 2 + 0.75 * 1 - 0.25 * 4 = 1.75.
    # (0, 4) of class 2: own 0, others 16 and 25, so 2 + 0 - 0.25 * 16 < 0, which counts as 0.
    centres, rows = [[0.0, 0.0], [3.0, 0.0], [0.0, 4.0]], [[1.0, 0.0], [0.0, 4.0]]
    assert centre_loss(centres, rows, [0, 2], margin=2, pull=0.75, rival="nearest") == pytest.approx(0.875)


def test_the_random_rival_is_never_the_own_class():
    # The only other class gives 1.75, as above. The own class would give 2.5.
    centres, rows = [[0.0, 0.0], [3.0, 0.0]], [[1.0, 0.0]] * 64
    assert centre_loss(centres, rows, [0] * 64, margin=2, pull=0.75, rival="random") == pytest.approx(1.75)
