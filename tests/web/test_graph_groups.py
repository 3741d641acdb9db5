"""The groups that a graph is drawn in, as the canvas and the search are told of them."""

from onnx import helper

import onnxstep
from onnxstep_app.web.graph.graph_cache import GraphCache
from onnxstep_app.web.graph.search import search
from tests.browser import graph_models
from tests.builders import normal, parse


def drawn(model, *opened):
    """Return the title and note of each box from top to bottom, with some more groups open."""
    sheet = GraphCache(onnxstep.load(model)).main
    names = sheet.to_json()["names"]
    groups = [*sheet.scene(None, False, False)["opened"], *map(names.index, opened)]
    boxes = sorted(sheet.scene(groups, False, False)["boxes"], key=lambda box: box[2])
    return [f"{title} {note}".strip() for *_, title, note, _rows in boxes]


def test_layers_without_names_are_found_by_their_repeats():
    blocks = [f"Block {number} 20" for number in range(1, 9)]
    assert drawn(graph_models.unnamed_layers(8)) == ["x", "Abs", "Neg", *blocks, "t8_0"]
    inside = drawn(graph_models.unnamed_layers(8), "Block 2")[5:25]
    assert (inside[0], inside[-1]) == ("Sin", "Add")


def test_very_many_repeats_are_gathered_into_sections():
    boxes = drawn(graph_models.unnamed_layers(200))
    assert 5 <= len(boxes) <= 12
    assert boxes[-2].rpartition(" ")[0].endswith(" to Block 200")


def test_each_call_of_a_shared_module_is_a_group_of_its_own():
    calls = [[f"shared{n} 2", "Neg", "Abs", "Exp"] for n in ("", " (2)", " (3)")]
    assert drawn(graph_models.shared_module()) == ["t0", *calls[0], *calls[1], *calls[2], "t3"]


def test_a_tiny_module_of_a_large_graph_is_named_on_its_steps():
    boxes = drawn(graph_models.blocks(), "block.0")
    assert boxes[1:7] == ["block.0 4", "MatMul dense", "Relu dense", "Add", "Tanh", "block.1 4"]


def test_shape_arithmetic_is_one_box_until_it_is_opened():
    assert drawn(graph_models.reshaping(), "l0")[1:6] == [
        "l0 6",
        "Relu",
        "sizes 4",
        "Reshape",
        "l1 6",
    ]
    opened = drawn(graph_models.reshaping(), "l0", "sizes")
    assert opened[3:8] == ["sizes 4", "Shape", "Gather", "Abs", "Concat"]


def test_a_closed_group_names_its_main_operator_and_counts_a_shared_weight_once():
    lines = (f'["/l{i // 30}/{i}"] t{i + 1} = MatMul(t{i}, w)' for i in range(120))
    text = f"g (float[50] t0) => (float[50] t120) {{ {' '.join(lines)} }}"
    scene = GraphCache(onnxstep.load(parse(text, w=normal(50, 50)))).main.scene(None, False, False)
    rows = [row[1:3] for box in scene["boxes"] for row in box[-1]]
    assert rows == [("MatMul ×30", "2.5 k params")] * 4


def test_loose_steps_on_both_facets_of_a_module_are_not_one_section():
    def chain(name, source, length, scope=""):
        reads = [source, *(f"{name}{i}" for i in range(length - 1))]
        return " ".join(f'["/{scope}{name}{i}"] {name}{i} = Neg({x})' for i, x in enumerate(reads))

    # The module starts before either run of loose steps, but its end waits for the first.
    body = f"""{chain("m", "x", 9, "inner/")} {chain("a", "x", 20)}
        ["/inner/join"] j = Add(m8, a19) {chain("b", "j", 20)}"""
    boxes = drawn(parse(f"g (float[2] x) => (float[2] b19) {{ {body} }}"))
    assert [box for box in boxes if box != "Neg"][1:-1] == [
        "Steps 10–29 20",
        "inner 10",
        "Steps 31–50 20",
    ]


def test_the_inputs_and_outputs_of_a_loops_body_say_what_they_are_for():
    def notes(model, step):
        cache = GraphCache(onnxstep.load(model))
        boxes = cache.body(cache.main, step, "body").scene(None, False, False)["boxes"]
        return {title: note for *_, title, note, _rows in boxes if note}

    inputs = {"i": "iteration", "c": "condition", "s": "carried"}
    assert notes(graph_models.nested(), 1) == {**inputs, "d": "condition", "t": "next s"}
    scan = parse("""g (float[2] h, float[3, 2] xs) => (float[2] last, float[3, 2] ys) {
        last, ys = Scan(h, xs) <num_scan_inputs = 1, body = b (float[2] s, float[2] x) =>
            (float[2] t, float[2] y) { t = Add(s, x)  y = Neg(t) }> }""")
    assert notes(scan, 0) == {"s": "carried", "x": "slice", "t": "next s", "y": "stacked"}


def test_numbered_inputs_go_where_they_are_used_and_the_others_stay_in_view():
    inputs = ", ".join(f"float[4] past{i}" for i in range(30))
    body = '["/l0/first"] t0 = Mul(ids, mask)'
    for i in range(30):
        body += f' ["/l{i}/a"] a{i} = Add(t{i}, past{i})  ["/l{i}/b"] t{i + 1} = Neg(a{i})'
    text = f"g (float[4] ids, {inputs}, float[4] mask) => (float[4] t30) {{ {body} }}"
    assert {"ids", "mask"} <= set(drawn(parse(text)))
    assert [box for box in drawn(parse(text), "l7") if box.startswith("past")] == ["past7"]


def test_search_finds_a_flatly_named_step_by_the_module_in_its_metadata():
    model = parse("g (float[2] x) => (float[2] y) { [n1] a = Neg(x)  [n2] b = Neg(a)  y = Neg(b) }")
    for node, layer in zip(model.graph.node, (20, 2, 3), strict=True):
        scopes = str(["", f"layers.{layer}", "neg"])
        helper.set_metadata_props(node, {"pkg.torch.onnx.name_scopes": scopes})
    found = search("layers.2 neg", [(GraphCache(onnxstep.load(model)).main, {})])
    assert [match["name"] for match in found["matches"]] == ["layers.2/n2", "layers.20/n1"]
