"""The fast paths of closed forms, layers and the final softmax, against plain ones."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from helpers import assert_same_gradients
from zoo_baselines.softmax import entropy_gradients
from zoo_core.interfaces.fitting import gram, principal_axes
from zoo_core.interfaces.layers import Linear
from zoo_core.interfaces.rows import by_chunks


@pytest.mark.parametrize("shape", [(1, 1), (5, 256), (2100, 600)])
def test_the_gram_matrix_is_the_whole_product(shape):
    rows = torch.randn(shape)
    torch.testing.assert_close(gram(rows), rows.double().T @ rows.double())


@pytest.mark.parametrize("rows", [0, 3, 5000])  # the last fills several chunks, and huge pages
def test_a_function_by_chunks_is_the_function_of_all_rows(rows):
    values = torch.randn(rows, 300)
    for index in (slice(None), torch.randperm(rows)[: rows // 2 + 1]):
        assert by_chunks(F.normalize, values, index).equal(F.normalize(values[index]))


# Few rows; the covariance applied as two products; and formed whole.
@pytest.mark.parametrize("shape", [(30, 400), (300, 400), (3000, 100), (500, 12)])
def test_principal_axes_are_those_of_the_exact_decomposition(shape):
    turn = torch.linalg.qr(torch.randn(shape[1], shape[1]))[0]
    rows = (torch.randn(shape) * 0.8 ** torch.arange(shape[1])) @ turn
    variance, axes = principal_axes(rows, 10)
    _, spread, exact = torch.linalg.svd(rows.double(), full_matrices=False)
    torch.testing.assert_close(variance, (spread[:10] / spread[0]).square().float(), atol=1e-5, rtol=1e-3)
    torch.testing.assert_close((exact[:10].float() @ axes).abs(), torch.eye(10), atol=2e-3, rtol=0)


@pytest.mark.parametrize("rows", [20, 2000])
@pytest.mark.parametrize("rank", [0, 1, 7])
def test_axes_along_which_no_row_differs_are_left_out(rows, rank):
    variance, axes = principal_axes(torch.randn(rows, rank) @ torch.randn(rank, 300), 40)
    assert axes.shape == (300, max(rank, 1))
    assert variance.isfinite().all()
    assert axes.isfinite().all()


@given(st.integers(1, 19), st.integers(1, 9))
def test_the_softmaxs_gradients_are_autograds(rows, classes):
    layer, inputs, labels = torch.nn.Linear(5, classes), torch.randn(rows, 5), torch.randint(classes, (rows,))
    plain = torch.autograd.grad(F.cross_entropy(layer(inputs), labels), [layer.weight, layer.bias])
    with torch.no_grad():
        torch.testing.assert_close(entropy_gradients(layer, inputs, labels), plain)


@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize("shape", [(1, 1024), (64, 1024), (300, 1024), (2, 3, 1024)])
def test_a_large_layer_with_swapped_factors_is_a_linear_one(bias, shape):
    layer, rows = Linear(1024, 1100, bias), torch.randn(shape, requires_grad=True)
    found, plain = layer(rows), F.linear(rows, layer.weight, layer.bias)
    assert found.is_contiguous()
    assert_same_gradients(found, plain, [rows, *layer.parameters()], atol=1e-4, rtol=1e-4)
