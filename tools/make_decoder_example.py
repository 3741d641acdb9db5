"""Write the built-in decoder: `python tools/make_decoder_example.py`. It needs PyTorch.

It has learnt one nursery rhyme, in which only its place tells it how often to say "merrily". The
model for later tokens has a planted mistake: it clamps its positions to those of a short trace.
"""

import json
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

FOLDER = Path(__file__).parents[1] / "assets" / "examples" / "decoder"
RHYME = (
    "Row, row, row your boat, gently down the stream. "
    "Merrily, merrily, merrily, merrily, life is but a dream."
)
END, PROMPT_WORDS = "<end>", 4
WIDTH, LAYERS, POSITIONS, TRACED_POSITIONS = 24, 3, 64, 11

WORDS = [*RHYME.split(), END]
VOCABULARY = {word: number for number, word in enumerate(dict.fromkeys(["<unknown>", *WORDS]))}


class Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.query, self.key, self.value = (nn.Linear(WIDTH, WIDTH, bias=False) for _ in range(3))

    def forward(self, x: Tensor, bias: Tensor | None, past: list[Tensor]) -> tuple[Tensor, ...]:
        keys, values = self.key(x), self.value(x)
        if past:
            keys, values = torch.cat([past[0], keys], 1), torch.cat([past[1], values], 1)
        scores = self.query(x) @ keys.transpose(1, 2) / WIDTH**0.5
        return (scores if bias is None else scores + bias).softmax(-1) @ values, keys, values


class Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm, self.attention = nn.LayerNorm(WIDTH), Attention()
        self.mlp = nn.Sequential(nn.Linear(WIDTH, WIDTH, bias=False), nn.ReLU())

    def forward(self, x: Tensor, bias: Tensor | None, past: list[Tensor]) -> tuple[Tensor, ...]:
        mixed, *cache = self.attention(self.norm(x), bias, past)
        x = x + mixed
        return x + self.mlp(x), *cache


class Positions(nn.Embedding):
    def forward(self, positions: Tensor, is_cached: bool = False) -> Tensor:
        return super().forward(
            positions.clamp(max=TRACED_POSITIONS - 1) if is_cached else positions
        )


class Decoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words, self.places = nn.Embedding(len(VOCABULARY), WIDTH), Positions(POSITIONS, WIDTH)
        self.layers = nn.ModuleList(Layer() for _ in range(LAYERS))
        self.head = nn.Linear(WIDTH, len(VOCABULARY), bias=False)

    def forward(self, ids: Tensor, positions: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
        x, caches = self.words(ids) + self.places(positions, bool(past)), []
        bias = None if past else (positions[:, None] > positions[..., None]) * -1e4
        for number, layer in enumerate(self.layers):
            x, *cache = layer(x, bias, list(past[2 * number : 2 * number + 2]))
            caches += cache
        return self.head(x), *caches


def trained() -> Decoder:
    torch.manual_seed(0)
    model, ids = Decoder(), torch.tensor([[VOCABULARY[word] for word in WORDS]])
    optimiser = torch.optim.Adam(model.parameters(), 0.003)
    for _ in range(150):
        logits = model(ids[:, :-1], torch.arange(len(WORDS) - 1)[None])[0]
        optimiser.zero_grad()
        nn.functional.cross_entropy(logits[0], ids[0, 1:], label_smoothing=0.1).backward()
        optimiser.step()
    return model.eval()


def export(model: Decoder, name: str, *past: Tensor) -> None:
    caches = [f"{layer}.{kind}" for layer in range(LAYERS) for kind in ("key", "value")]
    inputs = ["input_ids", "position_ids", *(f"past.{each}" for each in caches if past)]
    outputs = ["logits", *(f"present.{each}" for each in caches)]
    lengths = {"past": "past_length", "present": "total_length"}
    axes = {x: {0: "batch", 1: lengths.get(x.split(".")[0], "new")} for x in (*inputs, *outputs)}
    ids = torch.zeros(1, 1 if past else PROMPT_WORDS, dtype=torch.int64)
    names = {"input_names": inputs, "output_names": outputs, "dynamic_axes": axes}
    torch.onnx.export(model, (ids, ids.clone(), *past), FOLDER / name, **names, dynamo=False)


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    model = trained()
    export(model, "decoder.onnx")
    export(model, "decoder_with_past.onnx", *(torch.zeros(1, 3, WIDTH) for _ in range(2 * LAYERS)))
    prompt = [[VOCABULARY[word] for word in WORDS[:PROMPT_WORDS]]]
    np.savez(FOLDER / "decoder.npz", input_ids=np.array(prompt))
    words = {"type": "WordLevel", "vocab": VOCABULARY, "unk_token": "<unknown>"}
    tokenizer = {"version": "1.0", "pre_tokenizer": {"type": "WhitespaceSplit"}, "model": words}
    (FOLDER / "tokenizer.json").write_text(json.dumps(tokenizer) + "\n")
    (FOLDER / "config.json").write_text(json.dumps({"eos_token_id": VOCABULARY[END]}) + "\n")


if __name__ == "__main__":
    main()
