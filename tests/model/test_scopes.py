from onnx import helper

from onnxstep.model.loader import load
from onnxstep.model.scopes import scope_of, scope_tree
from tests.builders import parse


def chain(*names, metadata=()):
    """Return the graph of a chain of Relu nodes with these names."""
    nodes = [helper.make_node("Relu", [f"t{i}"], [f"t{i + 1}"], n) for i, n in enumerate(names)]
    for node, entries in zip(nodes, metadata, strict=False):
        helper.set_metadata_props(node, entries)
    ends = [[helper.make_tensor_value_info(f"t{i}", 1, [2])] for i in (0, len(names))]
    return load(helper.make_model(helper.make_graph(nodes, "chain", *ends))).graph


def outline(scope):
    return {child.name: outline(child) or child.size for child in scope.children}


def test_scopes_come_from_names():
    graph = chain("/encoder/layer.0/Relu", "/Relu", "plain", "dense/Relu;dense/other/BiasAdd")
    assert [scope_of(n) for n in graph.steps] == [("encoder", "layer.0"), (), (), ("dense",)]


def test_scopes_come_from_the_dynamo_exporters_metadata():
    graph = chain(
        "node_relu",
        "node_relu_1",
        metadata=[
            {"pkg.torch.onnx.name_scopes": "['', 'net', 'net.layers.0', 'relu']"},
            {"namespace": ": Model/net: Net/net.head: Linear/relu_1: aten.relu.default"},
        ],
    )
    assert [scope_of(node) for node in graph.steps] == [("net", "layers.0"), ("net", "head")]


def test_the_dynamo_exporters_stand_in_for_a_module_is_not_a_scope():
    marker = "_empty_nn_module_stack_from_metadata_hook"
    entries = {
        "namespace": f"{marker}: {marker}/sym_size_int_1: aten.sym_size.int",
        "pkg.torch.onnx.name_scopes": str([marker, "sym_size_int_1"]),
    }
    assert scope_of(chain("node_Shape_0", metadata=[entries]).steps[0]) == ()


def test_scopes_with_one_member_are_merged_away():
    graph = chain("/m/a/b/x", "/m/a/b/y", "/m/c/d/x", "/m/c/e/x", "/m/f/x")
    tree = scope_tree(graph)
    assert outline(tree.root) == {"a/b": 2, "c": 2}
    assert [tree.groups[node].name for node in graph.steps] == ["a/b", "a/b", "c", "c", ""]


def test_unnamed_nodes_join_what_their_neighbours_share():
    graph = chain("first", "/a/p/x", "/a/p/y", "Relu_7", "Relu_8", "/a/q/x", "/a/q/y", "/Relu")
    groups = scope_tree(graph).groups
    assert [groups[node].name for node in graph.steps] == ["p", "p", "p", "a", "a", "q", "q", ""]


def test_a_dynamic_quantisation_joins_the_step_that_it_is_for():
    text = """g (float[2] x) => (float[2] y) {
        ["/a/Neg"] n = Neg(x)  ["/a/Relu"] r = Relu(n)
        ["/a/Relu_output_0_QuantizeLinear"] q, s, z = DynamicQuantizeLinear(r)
        ["/b/Dequantize"] y = DequantizeLinear(q, s, z) }"""
    assert outline(scope_tree(load(parse(text)).graph).root) == {"a": 2, "b": 2}


def test_a_few_scopes_dont_swallow_an_otherwise_unnamed_graph():
    graph = chain("a/x", "a/y", *(f"n{i}" for i in range(20)))
    assert outline(scope_tree(graph).root) == {"a": 2}


def test_a_graph_without_scopes_is_one_group():
    root = scope_tree(chain("a", "b", "")).root
    assert (root.children, root.size) == ([], 3)


def test_a_name_of_any_depth_is_accepted():
    deep = "/".join(map(str, range(5000)))
    assert scope_tree(chain(f"{deep}/x", f"{deep}/y", "/z")).root.children[0].size == 2
