import random
from itertools import combinations, pairwise

import pytest

from onnxstep_app.layout import ROOT, Box, Diagram, Layout, Net
from tests.layout.geometry import centre, crossings, draw, frames, joined, meets, stretches


def random_diagram(seed):
    """Return nested groups of boxes of all sizes, joined at random, with some cycles."""
    rng = random.Random(seed)
    groups = range(1, rng.randrange(1, 7))
    boxes = [Box(0, 0), *(Box(150, 36, rng.randrange(group)) for group in groups)]
    homes = [*groups, *rng.choices([ROOT, *groups], k=rng.randrange(2, 24))]
    leaves = range(len(boxes), len(boxes) + len(homes))
    boxes += [Box(rng.randrange(30, 200), rng.randrange(20, 90), home) for home in homes]
    nets = []
    for source in rng.choices(leaves, k=len(leaves) * 3 // 2):
        readers = leaves if rng.random() < 0.08 else range(source + 1, leaves.stop)
        targets = rng.sample(readers, min(len(readers), rng.randrange(1, 4)))
        nets.append(Net(source, targets, rng.choice([0.15, 1]), rng.choice([None, *targets])))
    return Diagram(boxes, nets), {group for group in groups if rng.random() < 0.7}


@pytest.mark.parametrize("seed", range(60))
def test_any_diagram_is_drawn_whole_and_without_overlaps(seed):
    diagram, opened = random_diagram(seed)
    drawing = Layout(diagram).draw(opened)
    placed = frames(drawing)

    for a, b in combinations(placed.values(), 2):
        if diagram.boxes[a.box].parent == diagram.boxes[b.box].parent:
            assert not meets(a, b.x, b.y, b.x + b.width, b.y + b.height)
    for frame in placed.values():
        outer = placed.get(diagram.boxes[frame.box].parent, drawing.frames[0])
        assert outer.x < frame.x < frame.x + frame.width < outer.x + outer.width
        assert outer.y < frame.y < frame.y + frame.height < outer.y + outer.height

    closed = [frame for frame in placed.values() if frame.box not in opened]
    for (x0, y0), (x1, y1) in stretches(drawing):
        assert not any(meets(frame, min(x0, x1), y0, max(x0, x1), y1) for frame in closed)

    def shown(box):
        return placed.get(box) or shown(diagram.boxes[box].parent)

    for index, net in enumerate(diagram.nets):
        for target in net.targets:
            if shown(net.source) != shown(target) or target in placed:
                assert joined(drawing, index, shown(net.source), shown(target))


def test_a_chain_runs_straight_through_groups_and_past_a_skip():
    edges = [*pairwise(range(3, 10)), (3, 8)]
    parents = {2: 1, 4: 1, 5: 2, 6: 2, 7: 1}
    placed = frames(draw(edges, parents, opened={1, 2}))
    assert len({round(centre(placed[box]), 2) for box in range(3, 10)}) == 1
    assert [placed[box].y for box in range(3, 10)] == sorted(placed[box].y for box in range(3, 10))


def test_the_spine_stays_straight_where_side_branches_are_heavier():
    """Each block's spine takes the short way round, which would otherwise be the one to bend."""
    spine, nets = range(1, 20, 3), []
    for box, following in pairwise(spine):
        nets += [Net(box, [box + 1, following], lead=following)]
        nets += [Net(box + 1, [box + 2]), Net(box + 2, [following])]
    placed = frames(Layout(Diagram([Box(80, 30)] * 20, nets)).draw())
    assert len({centre(placed[box]) for box in spine}) == 1
    assert centre(placed[2]) != centre(placed[1])


def test_groups_that_are_wired_alike_keep_their_own_sizes_and_nets():
    boxes = [Box(0, 0), Box(80, 30), Box(80, 30), *[Box(60, 30, 1)] * 2, *[Box(90, 50, 2)] * 2]
    drawing = Layout(Diagram(boxes, [Net(3, [4]), Net(5, [6])])).draw({1, 2})
    placed = frames(drawing)
    assert [placed[box].width for box in (3, 4, 5, 6)] == [60, 60, 90, 90]
    assert joined(drawing, 0, placed[3], placed[4])
    assert joined(drawing, 1, placed[5], placed[6])


def test_an_attention_block_has_its_branches_side_by_side_and_no_crossing():
    query, key, value = [1, 2, 5, 8, 11], [1, 3, 6, 9, 11], [1, 4, 7, 10, 14]
    chains = [query, value, key, [11, 12, 13, 14, 15, 16], [1, 16]]
    drawing = draw([edge for chain in chains for edge in pairwise(chain)])
    assert crossings(drawing) == 0
    assert len({frames(drawing)[box].y for box in (2, 3, 4)}) == 1


@pytest.mark.parametrize("seed", range(10))
def test_shuffled_parallel_branches_are_untangled(seed):
    rng = random.Random(seed)
    edges, count = [(1, 2)], 2
    for _ in range(25):
        source, target = edge = rng.choice(edges)
        if rng.random() < 0.5:
            edges.remove(edge)
        count += 1
        edges += [(source, count), (count, target)]
    # Each edge is a net of its own, so that shared lanes don't force a crossing.
    names = [0, *rng.sample(range(1, count + 1), count)]
    nets = [Net(names[source], [names[target]]) for source, target in edges]
    assert crossings(Layout(Diagram([Box(80, 30)] * (count + 1), nets)).draw()) == 0


def test_a_side_chain_sits_just_above_its_reader():
    placed = frames(draw([*pairwise(range(1, 8)), (8, 9), (9, 7)]))
    assert (placed[8].y, placed[9].y) == (placed[5].y, placed[6].y)


@pytest.mark.parametrize("fans_out", [True, False])
def test_long_edges_share_a_lane(fans_out):
    chain = range(2, 400)
    long = [(1, box) if fans_out else (box, 400) for box in chain]
    drawing = draw([(1, 2), *pairwise(chain), (399, 400), *long[1:-1]])
    assert drawing.frames[0].width < 400
    assert len(stretches(drawing)) < 6 * len(chain)


def test_a_cycle_made_by_a_closed_group_keeps_the_running_order():
    drawing = draw([(2, 3), (3, 4), (4, 5)], parents={2: 1, 4: 1})
    placed = frames(drawing)
    assert placed[1].y < placed[3].y
    assert joined(drawing, 1, placed[3], placed[1])


def test_opening_a_group_keeps_the_order_of_its_neighbours():
    diagram, _ = random_diagram(5)
    layout = Layout(diagram)
    top = [box for box in range(1, len(diagram.boxes)) if diagram.boxes[box].parent == ROOT]
    before, after = frames(layout.draw()), frames(layout.draw(top))
    beside = [(a, b) for a, b in combinations(top, 2) if abs(before[a].y - before[b].y) < 25]
    assert beside
    for a, b in beside:
        assert (before[a].x < before[b].x) == (after[a].x < after[b].x)
    assert layout.draw() == Layout(diagram).draw()


def test_a_chain_deeper_than_the_recursion_limit_is_drawn():
    assert len(draw(list(pairwise(range(1, 3001)))).frames) == 3001


def test_an_empty_diagram_is_drawn():
    drawing = Layout(Diagram([Box(0, 0)], [])).draw()
    assert (len(drawing.frames), drawing.routes) == (1, [])
