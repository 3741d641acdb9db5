"""Measures a drawing as a reader sees it, knowing nothing of how it was made."""

from itertools import combinations, pairwise

from onnxstep_app.layout import ROOT, Box, Diagram, Layout, Net


def draw(edges, parents=None, opened=()):
    """Draw boxes of one size. Edges are (source, target) pairs, and each source is one net."""
    parents = parents or {}
    count = max(box for edge in edges for box in edge)
    boxes = [Box(80, 30, parents.get(box, ROOT)) for box in range(count + 1)]
    targets = {}
    for source, target in edges:
        targets.setdefault(source, []).append(target)
    return Layout(Diagram(boxes, [Net(*net) for net in targets.items()])).draw(opened)


def frames(drawing):
    return {frame.box: frame for frame in drawing.frames[1:]}


def centre(frame):
    return frame.x + frame.width / 2


def stretches(drawing):
    return [pair for route in drawing.routes for pair in pairwise(route.points)]


def meets(frame, left, top, right, bottom):
    """Tell whether a rectangle reaches into a frame, beyond touching its border."""
    return (
        left < frame.x + frame.width - 0.01
        and right > frame.x + 0.01
        and top < frame.y + frame.height - 0.01
        and bottom > frame.y + 0.01
    )


def crossings(drawing):
    def x_at(stretch, y):
        (x0, y0), (x1, y1) = stretch
        return x0 + (x1 - x0) * (y - y0) / (y1 - y0)

    def cross(a, b):
        top, bottom = max(a[0][1], b[0][1]), min(a[1][1], b[1][1])
        if top >= bottom:
            return False
        return (x_at(a, top) - x_at(b, top)) * (x_at(a, bottom) - x_at(b, bottom)) < -0.01

    return sum(cross(a, b) for a, b in combinations(stretches(drawing), 2))


def joined(drawing, net, source, target):
    """Tell whether a net leads unbroken from a frame's bottom to an arrow on another's top."""
    routes = [route for route in drawing.routes if net in route.nets]

    def on_edge(point, frame, y):
        return abs(point[1] - y) < 0.01 and frame.x <= point[0] <= frame.x + frame.width

    def lies_on(point, route):
        x, y = point
        if route.points[0][1] == route.points[-1][1]:  # a turn, which edges may leave anywhere
            xs = [each for each, _ in route.points]
            return abs(y - route.points[0][1]) < 0.01 and min(xs) - 0.01 <= x <= max(xs) + 0.01
        pairs = [*pairwise(route.points), *((each, each) for each in route.points)]
        return any(
            abs(x0 - x) < 0.05 and abs(x1 - x) < 0.05 and y0 - 0.01 <= y <= y1 + 0.01
            for (x0, y0), (x1, y1) in pairs
        )

    def touch(a, b):
        return any(lies_on(p.points[end], q) for p, q in ((a, b), (b, a)) for end in (0, -1))

    reached = [r for r in routes if on_edge(r.points[0], source, source.y + source.height)]
    for route in reached:
        reached += [other for other in routes if other not in reached and touch(route, other)]
    return any(route.arrow and on_edge(route.points[-1], target, target.y) for route in reached)
