"""A layer's convolution in PyTorch, steered onto the CPU kernels that are quick for such small networks."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from edge_runtime.model.network import Node


def convolve(node: Node, source: Tensor, weights: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return a weighted layer's sums."""
    groups, is_cpu = node.channels if node.operation == "depthwise" else 1, source.device.type == "cpu"
    if is_cpu and groups > 1:
        # oneDNN has no quick gradient for a strided depthwise convolution in bfloat16.
        dtype = torch.float32 if node.stride > 1 else source.dtype
        with torch.autocast("cpu", enabled=False):
            sums = _Depthwise.apply(
                source.to(dtype), weights.to(dtype), None if bias is None else bias.to(dtype), node.stride
            )
        return sums.to(source.dtype)
    # A dilation changes nothing in a 1x1 kernel, but keeps PyTorch from its own, slower, path for one thread.
    dilation = 2 if is_cpu and node.kernel == 1 else 1
    return functional.conv2d(source, weights, bias, node.stride, node.kernel // 2, dilation, groups)


class _Depthwise(torch.autograd.Function):
    """oneDNN finds the weights' gradient quickly only up to 3x3, so a larger kernel's is put together from those."""

    @staticmethod
    def forward(ctx: Any, source: Tensor, weights: Tensor, bias: Tensor | None, stride: int) -> Tensor:
        ctx.save_for_backward(source, weights)
        ctx.stride = stride
        return functional.conv2d(source, weights, bias, stride, weights.shape[-1] // 2, groups=len(weights))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor, Tensor | None, None]:
        source, weights = ctx.saved_tensors
        channels, reach, needs_bias = len(weights), weights.shape[-1] // 2, ctx.needs_input_grad[2]

        def gradients(inputs: Tensor, kernel: Tensor, padding: int, wanted: list[bool]) -> list[Tensor]:
            geometry = [ctx.stride] * 2, [padding] * 2, [1, 1], False, [0, 0], channels
            return torch.ops.aten.convolution_backward(gradient, inputs, kernel, [channels], *geometry, wanted)

        if reach < 2:
            of_source, of_weights, of_bias = gradients(
                source, weights, reach, [ctx.needs_input_grad[0], True, needs_bias]
            )
            return of_source, of_weights, of_bias if needs_bias else None, None
        padded, of_weights = functional.pad(source, [reach] * 4), torch.empty_like(weights)
        rows, columns, small = source.shape[2] + 2, source.shape[3] + 2, weights[:, :, :3, :3].contiguous()
        for top in range(0, 2 * reach, 2):
            for left in range(0, 2 * reach, 2):
                window = padded[:, :, top : top + rows, left : left + columns].contiguous(
                    memory_format=torch.channels_last
                )
                _, of_weights[:, :, top : top + 3, left : left + 3], of_bias = gradients(
                    window, small, 0, [False, True, True]
                )
        return (
            gradients(source, weights, reach, [True, False, False])[0],
            of_weights,
            of_bias if needs_bias else None,
            None,
        )
