"""Where to cut a long run of steps that has no scopes to go by.

A good cut severs few tensors, which tends to put it between two of the model's blocks.
"""

from collections.abc import Sequence
from itertools import accumulate

from onnxstep.model import Graph, Node, readers_of, weight_preparation

# A block is recognised by this many operators at its start, and is no shorter.
_OPENING = 16
_FEWEST_BLOCKS = 3
_LEAST_COVERED = 0.4


def step_times(graph: Graph) -> dict[Node, int]:
    """Return each step's position. One that only prepares weights takes its first reader's.

    Exporters often put all of those first, far from where they are used.
    """
    times = dict(graph.positions)
    for node in reversed(weight_preparation(graph)):
        times[node] = min((times[r] for r in readers_of(graph, node)), default=times[node])
    return times


def tensors_alive(graph: Graph, times: dict[Node, int]) -> list[int]:
    """Count the tensors that a cut just before each position would sever."""
    changes = [0] * (len(graph.steps) + 1)
    for name, producer in graph.producers.items():
        born = times[producer]
        changes[born + 1] += 1
        changes[max([born, *[times[reader] for reader in graph.consumers.get(name, ())]]) + 1] -= 1
    return list(accumulate(changes))


def even_cuts(times: Sequence[int], alive: Sequence[int], count: int) -> list[int]:
    """Return the places that cut a run into so many parts of about one length."""
    length = len(times) / count
    reach = int(length / 3)

    def best_near(near: int) -> int:
        def cost(place: int) -> tuple[bool, int, int]:
            return times[place - 1] == times[place], alive[place], abs(place - near)

        return min(range(near - reach, near + reach + 1), key=cost)

    return [best_near(round(part * length)) for part in range(1, count)]


def repeats(ops: Sequence[str], alive: Sequence[int]) -> list[tuple[int, int]]:
    """Return the start and stop of each copy of a block that makes up much of a run, if any."""
    found = _recurrences(ops)
    most = max((length * len(starts) for length, starts in found), default=0)
    if most < _LEAST_COVERED * len(ops):
        return []
    # A block recurs whichever of its steps it is taken to start at. The narrowest cut decides.
    found = [(length, starts) for length, starts in found if length * len(starts) >= 0.75 * most]
    fewest = min(alive[starts[-1]] for _, starts in found)
    choices = [_spans(ops, *each) for each in found if alive[each[1][-1]] == fewest]
    return max(choices, key=lambda spans: (sum(b - a for a, b in spans), spans[-1]))


def _recurrences(ops: Sequence[str]) -> list[tuple[int, list[int]]]:
    """Return each length at which an opening comes round again, and the places it does from."""
    latest: dict[tuple[str, ...], int] = {}
    found: dict[tuple[tuple[str, ...], int], list[int]] = {}
    for place in range(len(ops) - _OPENING + 1):
        opening = tuple(ops[place : place + _OPENING])
        before = latest.get(opening, place)
        if place - before >= _OPENING:
            found.setdefault((opening, place - before), []).append(before)
        latest[opening] = place
    return [(key[1], starts) for key, starts in found.items() if len(starts) + 1 >= _FEWEST_BLOCKS]


def _spans(ops: Sequence[str], length: int, starts: list[int]) -> list[tuple[int, int]]:
    """No opening follows the last copy, so it counts only if it is whole."""
    last = starts[-1] + length
    is_whole = ops[last : last + length] == ops[last - length : last]
    return [(start, start + length) for start in ([*starts, last] if is_whole else starts)]
