"""One tiny decoder, written in each of the ways in which exporters write theirs."""

import json

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tests.builders import i64, normal, run_onnxruntime

VOCABULARY, WIDTH, POSITIONS = 23, 8, 40
PROMPT = i64([[3, 14, 15, 9]])
FLOAT, INT64, BOOL = onnx.TensorProto.FLOAT, onnx.TensorProto.INT64, onnx.TensorProto.BOOL
CACHE = ["batch", 1, "past", WIDTH]


def weights(**changes):
    shapes = {"words": (VOCABULARY, WIDTH), "places": (POSITIONS, WIDTH)}
    shapes |= dict.fromkeys(["wq", "wk", "wv", "cross_k", "cross_v"], (WIDTH, WIDTH))
    shapes |= {"head": (WIDTH, VOCABULARY)}
    made = {name: normal(*shape, seed=i) for i, (name, shape) in enumerate(shapes.items())}
    return made | {name: np.float32(change(made[name])) for name, change in changes.items()}


class Writer:
    def __init__(self):
        self.nodes, self.inputs, self.outputs = [], {}, {}

    def __call__(self, name, op, *inputs, outputs=None, **attributes):
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        self.nodes.append(helper.make_node(op, names, outputs or [name], name, **attributes))
        return name

    def constant(self, value):
        value = np.asarray(value, np.float32 if isinstance(value, float) else None)
        return self(f"c{len(self.nodes)}", "Constant", value=numpy_helper.from_array(value))

    def takes(self, name, kind, shape):
        self.inputs[name] = helper.make_tensor_value_info(name, kind, shape)
        return name

    def gives(self, name, shape):
        self.outputs[name] = helper.make_tensor_value_info(name, FLOAT, shape)
        return name

    def graph(self, name="decoder", stored=(), inputs=None):
        read = str(self.nodes)
        stored = [
            numpy_helper.from_array(x, n) for n, x in dict(stored).items() if f'"{n}"' in read
        ]
        inputs = list(self.inputs.values()) if inputs is None else inputs
        return helper.make_graph(self.nodes, name, inputs, list(self.outputs.values()), stored)

    def model(self, stored):
        opsets = [helper.make_opsetid("", 18), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(self.graph(stored=stored), opset_imports=opsets, ir_version=10)


def _attend(w, name, q, k, v, bias=None):
    scores = w(f"{name}scores", "MatMul", q, w(f"{name}kt", "Transpose", k, perm=[0, 1, 3, 2]))
    scores = w(f"{name}scaled", "Mul", scores, 0.1)
    scores = w(f"{name}masked", "Add", scores, bias) if bias else scores
    mixed = w(f"{name}mixed", "MatMul", w(f"{name}softmax", "Softmax", scores), v)
    return w(f"{name}context", "Squeeze", mixed, [1])


def _project(w, name, x, weight):
    return w(f"{name}_heads", "Unsqueeze", w(name, "MatMul", x, weight), [1])


def _size(w, name, x, axis):
    return w(name, "Gather", w(f"{name}_shape", "Shape", x), np.int64(axis))


def _body(reads, writes, *, padding=True, cross=False, forgets=False, length="new", names=None):
    """`reads` and `writes` say if it takes and returns a cache. One that `forgets` starts at 0."""
    w, names = Writer(), names or {}
    ids = w.takes("input_ids", INT64, ["batch", length])
    caches = {
        kind: names.get(kind, (f"past.{kind}", f"present.{kind}")) for kind in ("key", "value")
    }
    pasts = {kind: reads and w.takes(pair[0], FLOAT, CACHE) for kind, pair in caches.items()}
    start = _size(w, "start", pasts["key"], 2) if reads else w.constant(np.int64(0))
    new = _size(w, "new", ids, 1)
    if padding:
        positions = w.takes("position_ids", INT64, ["batch", length])
    else:
        first = w.constant(np.int64(0)) if forgets else start
        positions = w("positions", "Range", first, w("end", "Add", first, new), np.int64(1))
    x = w("embed", "Gather", "words", ids)
    x = w("add_positions", "Add", x, w("place", "Gather", "places", positions))
    q, whole = _project(w, "q", x, "wq"), {}
    for kind, (_, present) in caches.items():
        made = _project(w, kind[0], x, f"w{kind[0]}")
        whole[kind] = present
        parts = [pasts[kind], made] if reads else [made]
        w(f"{kind}_cache", "Concat", *parts, axis=2, outputs=[present])
        if writes:
            w.gives(present, ["batch", 1, "total", WIDTH])
    square = w(
        "square",
        "Concat",
        *[
            w(f"n{i}", "Unsqueeze", each, [0])
            for i, each in enumerate([new, w("total", "Add", start, new)])
        ],
        axis=0,
    )
    hidden = w("hidden", "Expand", -1e9, square)
    bias = w("causal", "Trilu", hidden, w("diagonal", "Add", start, np.int64(1)))
    if padding:
        mask = w("mask", "Cast", w.takes("attention_mask", INT64, ["batch", "all"]), to=FLOAT)
        mask = w("gaps", "Mul", w("absent", "Sub", 1.0, mask), -1e9)
        bias = w("bias", "Add", bias, w("gaps_4d", "Unsqueeze", mask, [1, 2]))
    x = w("residual", "Add", x, _attend(w, "", q, whole["key"], whole["value"], bias))
    if cross:
        x = w("heard", "Add", x, _cross(w, x, reads, writes))
    w(
        "lm_head",
        "MatMul",
        w("squash", "Tanh", w("calm", "Mul", x, 0.3)),
        "head",
        outputs=["logits"],
    )
    w.gives("logits", ["batch", length, VOCABULARY])
    return w


def _cross(w, x, reads, writes):
    made, shape = [], ["batch", 1, "source", WIDTH]
    for kind in ("key", "value"):
        if reads:
            made.append(w.takes(f"past.encoder.{kind}", FLOAT, shape))
            continue
        source = w.takes("encoder_hidden_states", FLOAT, ["batch", "source", WIDTH])
        heads = _project(w, f"cross_{kind}", source, f"cross_{kind[0]}")
        made.append(w(f"present.encoder.{kind}", "Identity", heads))
        if writes:
            w.gives(made[-1], shape)
    return _attend(w, "cross_", _project(w, "cross_q", x, "wq"), *made)


def decoder(reads=True, writes=True, stored=None, **options):
    return _body(reads, writes, **options).model(stored or weights())


def plain(**options):
    return decoder(False, False, **options)


def merged(stored=None, **options):
    """As Optimum merges two decoders. After call 0, its cross-attention cache is a dummy."""
    first, later = _body(False, True, **options), _body(True, True, **options)
    for name in first.outputs.keys() - later.outputs.keys():
        later(name, "Identity", np.zeros((0, 1, 1, WIDTH), np.float32))
    later.outputs = first.outputs
    w = Writer()
    w.inputs, w.outputs = first.inputs | later.inputs, first.outputs
    graphs = {
        "then_branch": later.graph("later", inputs=[]),
        "else_branch": first.graph("first", inputs=[]),
    }
    w("choose", "If", w.takes("use_cache_branch", BOOL, [1]), outputs=list(w.outputs), **graphs)
    return w.model(stored or weights())


def fused():
    """As onnxruntime-genai's builder writes it, with the size of a head left open."""
    w, shape = Writer(), ["batch", 1, "past_sequence_length", "kv_cache_dim"]
    ids, mask = (
        w.takes("input_ids", INT64, ["batch", "new"]),
        w.takes("attention_mask", INT64, ["batch", "all"]),
    )
    counts = w("count", "Sub", w("sum", "ReduceSum", mask, [1]), np.int64(1))
    lengths = [
        w(f"as_int{i}", "Cast", x, to=6) for i, x in enumerate([counts, _size(w, "total", mask, 1)])
    ]
    x = w("embed", "Gather", "words", ids)
    parts = [w(kind, "MatMul", x, f"w{kind}") for kind in "qkv"]
    pasts = [w.takes(f"past_key_values.0.{kind}", FLOAT, shape) for kind in ("key", "value")]
    presents = [
        w.gives(f"present.0.{kind}", ["batch", 1, "all", "kv_cache_dim"])
        for kind in ("key", "value")
    ]
    settings = {"domain": "com.microsoft", "num_heads": 1, "kv_num_heads": 1, "scale": 0.1}
    w(
        "attention",
        "GroupQueryAttention",
        *parts,
        *pasts,
        *lengths,
        outputs=["context", *presents],
        **settings,
    )
    w("lm_head", "MatMul", w("residual", "Add", x, "context"), "head", outputs=["logits"])
    w.gives("logits", ["batch", "new", VOCABULARY])
    return w.model(weights())


def encoder():
    w = Writer()
    x = w("embed", "Gather", "words", w.takes("input_ids", INT64, ["batch", "source"]))
    w("squash", "Tanh", x, outputs=["last_hidden_state"])
    w.gives("last_hidden_state", ["batch", "source", WIDTH])
    return w.model(weights())


def greedy(model, prompt, count, forced=(), **fixed):
    """Return the tokens and logits of a plain onnxruntime loop that gives the whole text."""
    ids, rows = np.array(prompt), []
    for call in range(count):
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), **fixed}
        feed["position_ids"] = np.arange(ids.shape[1])[None]
        feed = {
            x.name: feed.get(x.name, np.zeros((1, 1, 0, WIDTH), np.float32))
            for x in model.graph.input
        }
        names = [each.name for each in model.graph.output]
        rows.append(run_onnxruntime(model, feed)[names.index("logits")][0, -1])
        ids = np.append(ids, [[dict(forced).get(call, rows[-1].argmax())]], axis=1)
    return ids[0, -count:].tolist(), np.array(rows)


def saved(folder, config=None, **models):
    """Write models, a tokenizer whose words are "w0", "w1" and so on, and perhaps a config."""
    import tokenizers

    folder.mkdir(exist_ok=True)
    words = {f"w{number}": number for number in range(VOCABULARY)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(words, "w0"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer.save(str(folder / "tokenizer.json"))
    if config:
        (folder / "config.json").write_text(json.dumps(config))
    for name, model in models.items():
        onnx.save(model, folder / f"{name}.onnx")
    return [folder / f"{name}.onnx" for name in models]
