"""Write the built-in block that float16 ruins: `python tools/make_overflow_example.py`."""

from pathlib import Path

import numpy as np
import onnx

TARGET = Path(__file__).parents[1] / "assets" / "examples" / "overflow.onnx"
TOKENS, WIDTH, HIDDEN = 12, 48, 96

# As in many trained transformers, one channel is far larger than the rest. Its square overflows in
# the norm, and dividing by that Inf gives zeros: finite, and wrong. The mask's -Inf does no harm.
MODEL = f"""
<ir_version: 10, opset_import: ["": 18], producer_name: "onnxstep">
overflow (float[{TOKENS}, {WIDTH}] tokens, float[{TOKENS}] mask)
    => (float[{TOKENS}, {WIDTH}] result)
<float one = {{1}}, float two = {{2}}, float epsilon = {{1e-6}}, float lowest = {{-3.4028234e38}},
 int64[1] last = {{-1}}>
{{
    ["embed/MatMul"] embedded = MatMul(tokens, embed_weight)

    ["norm/Pow"] squares = Pow(embedded, two)
    ["norm/ReduceMean"] variance = ReduceMean(squares, last)
    ["norm/Add"] padded = Add(variance, epsilon)
    ["norm/Sqrt"] spread = Sqrt(padded)
    ["norm/Div"] normal = Div(embedded, spread)
    ["norm/Mul"] scaled = Mul(normal, gain)

    ["attention/query"] queries = MatMul(scaled, query_weight)
    ["attention/key"] keys = MatMul(scaled, key_weight)
    ["attention/Transpose"] columns = Transpose(keys)
    ["attention/scores"] scores = MatMul(queries, columns)
    ["attention/padding"] padding = Sub(one, mask)
    ["attention/penalty"] penalty = Mul(padding, lowest)
    ["attention/masked"] masked = Add(scores, penalty)
    ["attention/Softmax"] shares = Softmax(masked)
    ["attention/mix"] mixed = MatMul(shares, scaled)
    ["attention/residual"] attended = Add(scaled, mixed)

    ["mlp/up"] raised = MatMul(attended, up_weight)
    ["mlp/Relu"] active = Relu(raised)
    ["mlp/down"] result = MatMul(active, down_weight)
}}"""


def main() -> None:
    rng = np.random.default_rng(0)

    def matrix(rows: int, columns: int, scale: float = 1) -> np.ndarray:
        return (rng.standard_normal((rows, columns)) * scale / rows**0.5).astype(np.float32)

    embed, gain = matrix(WIDTH, WIDTH, 30), np.full(WIDTH, 1.5, np.float32)
    embed[:, 7] *= 9
    gain[7] = 0.2
    weights = {
        "embed_weight": embed,
        "gain": gain,
        "query_weight": matrix(WIDTH, WIDTH),
        "key_weight": matrix(WIDTH, WIDTH, 1.5),
        "up_weight": matrix(WIDTH, HIDDEN),
        "down_weight": matrix(HIDDEN, WIDTH),
    }
    model = onnx.parser.parse_model(MODEL)
    model.doc_string = "A transformer block with random weights and one outlier channel."
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, n) for n, x in weights.items())
    onnx.save(model, TARGET)
    tokens = rng.standard_normal((TOKENS, WIDTH)).astype(np.float32)
    mask = (np.arange(TOKENS) < 9).astype(np.float32)
    np.savez(TARGET.with_suffix(".npz"), tokens=tokens, mask=mask)


if __name__ == "__main__":
    main()
