"""DistilGPT2, exported with past keys and values as a decoding loop would call it."""

from pathlib import Path
from typing import Any

import numpy as np

LAYERS, HEADS, HEAD_SIZE = 6, 12, 64
BATCH, PAST, NEW = 2, 5, 3


def inputs() -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)
    mask = np.ones((BATCH, PAST + NEW), np.int64)
    mask[1, :2] = 0  # the second prompt is shorter, and padded on the left
    return {
        "input_ids": rng.integers(100, 20_000, (BATCH, NEW)),
        "position_ids": mask.cumsum(1)[:, PAST:] - 1,
        "attention_mask": mask,
        **{
            f"past_{i}": rng.standard_normal((2, BATCH, HEADS, PAST, HEAD_SIZE), np.float32)
            for i in range(LAYERS)
        },
    }


def export(target: Path) -> None:
    import torch
    from transformers import DynamicCache, GPT2LMHeadModel

    class Model(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = GPT2LMHeadModel.from_pretrained(
                "distilbert/distilgpt2", attn_implementation="eager"
            )

        def forward(self, ids: Any, positions: Any, mask: Any, *pasts: Any) -> Any:
            cache = DynamicCache()
            for layer, past in enumerate(pasts):
                cache.update(past[0], past[1], layer)
            logits = self.model(
                ids, position_ids=positions, attention_mask=mask, past_key_values=cache
            ).logits
            return logits, *[torch.stack([layer.keys, layer.values]) for layer in cache.layers]

    feed = inputs()
    torch.onnx.export(
        Model().eval(),
        tuple(map(torch.from_numpy, feed.values())),
        target,
        input_names=list(feed),
        output_names=["logits", *[f"present_{i}" for i in range(LAYERS)]],
        dynamic_axes={
            "input_ids": {0: "batch", 1: "new"},
            "position_ids": {0: "batch", 1: "new"},
            "attention_mask": {0: "batch", 1: "total"},
            **{f"past_{i}": {1: "batch", 3: "past"} for i in range(LAYERS)},
        },
        opset_version=17,
        dynamo=False,
    )
