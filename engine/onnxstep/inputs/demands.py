"""The sizes that the first layers demand of an input whose declaration leaves them open."""

from onnxstep.inputs.roles import CONVOLUTIONS, RECURRENT, TOKEN_ROLES, Purpose, Role
from onnxstep.inputs.shapes import Declared
from onnxstep.inputs.uses import ARITHMETIC, Use

_PRODUCTS = {"MatMul": 1, "MatMulInteger": 1, "FusedMatMul": 1, "QLinearMatMul": 3}
_CACHE_PLACES = {"GroupQueryAttention": (3, 4), "MultiHeadAttention": (6, 7), "Attention": (4, 5)}
_PER_CHANNEL = ("BatchNormalization", "InstanceNormalization", "ConvTranspose")
_PER_FEATURE = ("LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization")


def declared_shape(purpose: Purpose) -> Declared:
    """Return the declared shape, or open sizes of a likely rank if there is none."""
    if purpose.tensor.shape is not None:
        return purpose.tensor.shape
    for use in purpose.uses:
        if use.axes is not None and (rank := _rank(use)):
            return (None,) * rank
    if purpose.role in (*TOKEN_ROLES, Role.MASK, Role.SOUND, Role.POSITIVE, Role.OTHER):
        return (None, None)
    return (None,) * (4 if purpose.role in (Role.PICTURE, Role.CACHE) else 1)


def demanded_sizes(purpose: Purpose, *, by_layers: bool = False) -> dict[int, int]:
    """Return sizes by axis. The nearest use decides.

    `by_layers` leaves out arithmetic with a constant, whose size may be an accident of tracing.
    """
    rank = len(declared_shape(purpose))
    sizes: dict[int, int] = {}
    for use in purpose.uses:
        if use.axes is None or len(use.axes) not in (0, rank):
            continue
        if by_layers and use.node.op in ARITHMETIC:
            continue
        for axis, size in _demands(use).items():
            if size and -rank <= axis < rank:
                sizes.setdefault((use.axes or range(rank))[axis], size)
    return sizes


def _rank(use: Use) -> int | None:
    op = use.node.op
    if use.axes:
        return len(use.axes)
    if op in CONVOLUTIONS or op == "ConvTranspose":
        return len(use.shape_of(CONVOLUTIONS.get(op, 1)))
    return 3 if op in RECURRENT and use.place == 0 else None


def _demands(use: Use) -> dict[int, int | None]:
    op = use.node.op
    if op in ARITHMETIC:
        other = use.shape_of(1 - use.place) if use.place < 2 else ()
        return {axis - len(other): size for axis, size in enumerate(other) if size != 1}
    if use.place in _CACHE_PLACES.get(op, ()) and not (op == "Attention" and use.node.domain):
        return _cache_demands(use)
    if use.place:
        return {-2: use.size_of(0, -1)} if op == "MatMul" else {}
    if op in CONVOLUTIONS:
        return {1: (use.size_of(CONVOLUTIONS[op], 1) or 0) * max(use.number("group"), 1)}
    if op in _PRODUCTS:
        return {-1: use.size_of(_PRODUCTS[op], -2) or use.size_of(_PRODUCTS[op], 0)}
    if op == "Gemm":
        return {0 if use.number("transA") else 1: use.size_of(1, use.number("transB"))}
    if op == "MatMulNBits":
        return {-1: max(use.number("K"), 0)}
    if op in _PER_CHANNEL:
        return {1: use.size_of(1, 0)}
    return {-1: use.size_of(1, -1)} if op in (*RECURRENT, *_PER_FEATURE) else {}


def _cache_demands(use: Use) -> dict[int, int | None]:
    """A cache is batch × heads × past × head size, and the queries' width tells the last."""
    heads = use.number("num_heads") or use.number("q_num_heads")
    cache_heads = use.number("kv_num_heads", heads)
    if min(heads, cache_heads) < 1:
        return {}
    is_packed = not any(use.node.inputs[1:2])  # queries, keys and values in one tensor
    features = use.width_of(0) // (heads + 2 * cache_heads * is_packed)
    return {-3: cache_heads, -2: window_of(use), -1: features}


def window_of(use: Use) -> int:
    """Return the size of a cache that keeps only the latest tokens, however many there were."""
    return max(use.number("local_window_size"), 0) if use.number("sliding_window_cache") else 0
