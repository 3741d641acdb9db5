"""Write the built-in loop that turns NaN: `python tools/make_draining_example.py`."""

from pathlib import Path

import numpy as np
import onnx

TARGET = Path(__file__).parents[1] / "assets" / "examples" / "draining.onnx"

# Each tank loses 0.1·√level a step, and all are topped up every tenth step. The smallest one runs
# dry just before the third top-up: the step overshoots zero, and the next square root is NaN.
MODEL = """
<ir_version: 10, opset_import: ["": 18], producer_name: "onnxstep">
draining (float[8] levels) => (float[8] final_levels, float[steps, 8] history)
<int64 steps = {40}, int64 period = {10}, int64 last = {9}, float rate = {0.1}, float rain = {0.1}>
{
    [loop] drained, history = Loop(steps, "", levels) <
        body = step (int64 i, bool go, float[8] level) => (bool go, float[8] next, float[8] lower) {
            [speed] pressure = Sqrt(level)
            [outflow] loss = Mul(pressure, rate)
            [drain] lower = Sub(level, loss)
            [phase] day = Mod(i, period)
            [is_due] due = Equal(day, last)
            [top_up] next = If(due) <
                then_branch = wet () => (float[8] raised) { [refill] raised = Add(lower, rain) },
                else_branch = dry () => (float[8] same) { [keep] same = Identity(lower) }>
        }>
    [floor] final_levels = Relu(drained)
}"""


def main() -> None:
    model = onnx.parser.parse_model(MODEL)
    model.doc_string = "Eight water tanks drain for 40 steps. One of them ends as NaN."
    onnx.save(model, TARGET)
    np.savez(TARGET.with_suffix(".npz"), levels=np.float32([9, 7.5, 6, 8, 1.75, 5, 6.5, 4]))


if __name__ == "__main__":
    main()
