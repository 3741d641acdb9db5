"""What onnxruntime's plug-in for PyTorch's exporter writes where an opset lacks an operator."""

from typing import Literal

import numpy as np

from onnxstep.errors import KernelError
from onnxstep.ops import grid_sample, movement
from onnxstep.ops.arguments import check_float
from onnxstep.ops.microsoft import DOMAIN
from onnxstep.ops.registry import op
from onnxstep.tensors import threads
from onnxstep.tensors.values import Tensor


@op("Inverse", domain=DOMAIN)
@threads.one_blas_thread
def inverse(x: Tensor, /) -> Tensor:
    check_float(x)
    if x.ndim < 2 or x.shape[-1] != x.shape[-2]:
        raise KernelError("its last two axes must hold square matrices")
    try:
        return np.linalg.inv(x)
    except np.linalg.LinAlgError:
        raise KernelError("one of its matrices is singular, and has no inverse") from None


@op("Trilu", domain=DOMAIN, widen=False)
def trilu(x: Tensor, k: Tensor | None = None, /, *, upper: int = 1) -> Tensor:
    return movement.trilu(x, k, upper=upper)


@op("GridSample", domain=DOMAIN)
def sample_grid(
    x: Tensor,
    grid: Tensor,
    /,
    *,
    align_corners: int = 0,
    mode: Literal["nearest", "bilinear", "bicubic"] = "bilinear",
    padding_mode: grid_sample.Padding = "zeros",
) -> Tensor:
    return grid_sample.grid_sample(
        x, grid, align_corners=align_corners, mode=mode, padding_mode=padding_mode
    )
