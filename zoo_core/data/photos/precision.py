"""A frozen backbone in fewer bits."""

import warnings
from collections.abc import Callable
from copy import deepcopy

import torch
from torch import Tensor, nn

from zoo_core.interfaces.hardware import Hardware

LARGE = 256  # inputs and outputs of a layer that is worth quantising


class _Int8Linear(nn.Module):
    """A linear layer through PyTorch's dynamic quantiser, which has one scale for a whole batch.

    A transformer has a few huge channels and tokens, which would leave the others a few levels. So half of each
    channel's size moves into the weights (SmoothQuant: Xiao et al., 2023), and each token is scaled to the same range.
    """

    def __init__(self, layer: nn.Linear, sizes: Tensor) -> None:
        """`sizes` are the input channels' largest values."""
        from torch.ao.quantization import per_channel_dynamic_qconfig, quantize_dynamic

        super().__init__()
        self.evener = (layer.weight.abs().amax(0).clamp(min=1e-6) / sizes.clamp(min=sizes.median())).sqrt()
        self.bias = torch.zeros(layer.out_features) if layer.bias is None else layer.bias.detach()
        evened = nn.Linear(layer.in_features, layer.out_features, bias=False, device="meta")
        evened.weight = nn.Parameter(layer.weight / self.evener)
        with warnings.catch_warnings(action="ignore"):  # that its successor is in another package
            self.product = quantize_dynamic(nn.Sequential(evened), {nn.Linear: per_channel_dynamic_qconfig})

    def forward(self, rows: Tensor) -> Tensor:
        rows = rows * self.evener
        largest = torch.maximum(rows.amax(-1, keepdim=True), -rows.amin(-1, keepdim=True)).clamp_(min=1e-12)
        return torch.addcmul(self.bias, self.product(rows.div_(largest)), largest)


@torch.no_grad()
def _quantise(backbone: nn.Module, sample: Tensor) -> None:
    sizes: dict[nn.Module, Tensor] = {}

    def note(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        sizes[layer] = inputs[0].flatten(0, -2).abs().amax(0)

    large = [
        each for each in backbone.modules() if type(each) is nn.Linear and min(each.weight.shape) >= LARGE
    ]
    hooks = [each.register_forward_pre_hook(note) for each in large]
    backbone(sample)
    for hook in hooks:
        hook.remove()
    for parent in list(backbone.modules()):
        for name, layer in parent.named_children():
            if isinstance(layer, nn.Linear) and layer in sizes:
                setattr(parent, name, _Int8Linear(layer, sizes[layer]))


def in_precision(backbone: nn.Module, hardware: Hardware, sample: Callable[[], Tensor]) -> nn.Module:
    """For float32 on a CPU the backbone itself, and otherwise a copy. `sample` gives inputs for it."""
    if hardware.precision == "float32" and hardware.device.type == "cpu":
        return backbone
    backbone = deepcopy(backbone).to(hardware.device)
    if hardware.precision == "int8":
        _quantise(backbone, sample())
    elif (
        hardware.precision == "bfloat16"
    ):  # under autocast alone, every layer would cast its weights and its input
        backbone.bfloat16()
    return backbone
