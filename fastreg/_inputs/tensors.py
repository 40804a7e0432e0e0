"""PyTorch's tensors, as the arrays that they hold."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from fastreg._inputs.argument import Argument
from fastreg._inputs.arrays import BFLOAT16_EPSILON, from_array


def is_tensor(value: Any) -> bool:
    return any(kind.__module__ == "torch" for kind in type(value).__mro__)


def from_tensor(name: str, tensor: Any) -> Argument:
    torch = import_module("torch")

    if tensor.device.type != "cpu":
        raise TypeError(f"{name} is a tensor on {tensor.device}; call .cpu() on it")
    if tensor.layout != torch.strided:
        raise TypeError(f"{name} is a sparse tensor; give a SciPy matrix, or call .to_dense()")
    tensor = tensor.detach()
    if tensor.dtype != torch.bfloat16:
        return from_array(name, tensor.numpy(force=True))
    if find_spec("ml_dtypes"):
        from ml_dtypes import bfloat16

        return from_array(name, tensor.view(torch.int16).numpy().view(bfloat16))
    # NumPy has no such dtype of its own, and float32 holds the same values.
    widened = from_array(name, tensor.float().numpy())
    return widened._replace(epsilon=[BFLOAT16_EPSILON] * len(widened.epsilon))
