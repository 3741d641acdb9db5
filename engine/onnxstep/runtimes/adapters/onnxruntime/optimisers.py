"""onnxruntime's optimisation levels, and its passes as its log names them."""

import re

from onnxstep.runtimes.adapter import Optimiser

_LEVELS = {
    "none": "ORT_DISABLE_ALL",
    "basic": "ORT_ENABLE_BASIC",
    "extended": "ORT_ENABLE_EXTENDED",
    "all": "ORT_ENABLE_ALL",
}
# Its log names the transformers, but not the rules inside the rule-based ones.
_RULES = (
    *("DivMulFusion", "FuseReluClip", "GemmSumFusion", "GemmTransposeFusion", "NotWhereFusion"),
    *("ConvAddFusion", "ConvMulFusion", "ConvBNFusion", "Pad_Fusion", "LabelEncoderFusion"),
    *("MatMul_BatchNormalization_Fusion", "ClipQuantRewrite", "ReluQuantRewrite"),
    *("EliminateIdentity", "EliminateSlice", "EliminateDropout", "UnsqueezeElimination"),
    *("ExpandElimination", "CastElimination", "CastChainElimination", "NoopElimination"),
    "PreShapeNodeElimination",
)
# These mostly just prepare the ground, so one that they make way for is the better answer.
_ENABLERS = ("ConstantFolding", "ConstantSharing", "CommonSubexpressionElimination")
_LOGGED = re.compile(r"GraphTransformer (\w+) modified: (\d)|Applying graph transformer (\w+)")


def _passes(log: str, failed: bool) -> tuple[list[str], list[str]]:
    logged = _LOGGED.findall(log)
    active = [name for name, changed, _ in logged if changed == "1"]
    if failed:  # the one that gave up logged only its start
        active += [started for *_, started in logged if started][-1:]
    if failed or not logged or any("RuleBased" in name for name in active):
        active += _RULES
    ranked = sorted(dict.fromkeys(active), key=lambda n: ("RuleBased" in n, n in _ENABLERS))
    return ranked, [*(name for name, *_ in logged if name), *_RULES]


OPTIMISER = Optimiser(_LEVELS, _passes)
