"""What a CUDA graph does, on a CPU: it keeps a block's tensor operations, and forgets its Python."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

T = TypeVar("T")
aten = torch.ops.aten
INDEXING = (aten.index, aten.index_put, aten.index_put_)


class Tape:
    """A `Recorder` that raises `AssertionError` at an operation which a GPU could not capture."""

    plays = 0

    def warm_up(self, work: Callable[[], T]) -> T:
        return work()

    def record(self, work: Callable[[], T]) -> tuple[T, Callable[[], None]]:
        with _Listener() as listener:
            outputs = work()
        done = [True]  # unlike a GPU, this has done the work in recording it

        @torch.no_grad()
        def play() -> None:
            if done:
                done.clear()
                return
            self.plays += 1
            for operation, arguments, keywords, results in listener.calls:
                found = operation(*arguments, **keywords)
                for held, fresh in zip(tree_leaves(results), tree_leaves(found), strict=True):
                    if isinstance(held, Tensor) and held.data_ptr() != fresh.data_ptr():
                        held.copy_(fresh)

        return outputs, play


class _Listener(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.calls: list[Any] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        assert torch.Tag.data_dependent_output not in func.tags, f"{func} makes the host wait for a value"
        assert func.overloadpacket is not aten.lift_fresh, "a tensor is made of numbers from the host"
        if func.overloadpacket in INDEXING:
            varies = any(each is not None and each.dtype == torch.bool for each in args[1])
        else:
            varies = torch.Tag.dynamic_output_shape in func.tags
        assert not varies, f"{func} has a shape that depends on the data"
        results = func(*args, **(kwargs or {}))
        if not func.is_view and torch.Tag.inplace_view not in func.tags:
            self.calls.append((func, *tree_map_only(Tensor, Tensor.detach, (args, kwargs or {}, results))))
        return results
