"""Runs a sweep. Samples are read here, a few ahead of whoever judges them."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing
from importlib.util import find_spec

from onnxstep.comparison.sweep_results import Sweep
from onnxstep.comparison.sweeps.brief import Brief
from onnxstep.comparison.sweeps.judge import cause
from onnxstep.comparison.sweeps.pools import InPlace, Pool, Processes
from onnxstep.comparison.sweeps.tally import Judgement, Tally
from onnxstep.errors import Error
from onnxstep.execution.run import memory_budget
from onnxstep.inputs.samples import Samples
from onnxstep.installing import install_hint
from onnxstep.progress import Progress
from onnxstep.wording import counted

POLL_SECONDS = 0.1


def sweep(
    brief: Brief,
    samples: Samples,
    progress: Progress,
    *,
    memory: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Sweep:
    """Compare every sample. Raises Error if not one could be compared.

    With neither `jobs` nor `scheduler` it is done in this process, which suits a model that is
    only in memory.
    """
    names = samples.names()
    tally = Tally(names, brief.options.goal)

    def report(*_: object) -> None:
        progress(_stage(tally), tally.counts.total(), len(names))

    with closing(_pool(brief, memory, jobs and min(jobs, len(names)), scheduler, report)) as pool:
        try:
            for judgement in _judgements(pool, brief, samples, names):
                if judgement:
                    tally.add(judgement)
                report()
        except Error as error:  # what has been found so far is still worth having
            if tally.counts.total() == tally.counts["error"]:
                raise
            tally.give_up(f"The sweep ended early. {error}")
    found = tally.sweep(brief.model)
    if not found.compared:
        first = found.failed[0]
        raise Error(
            f"No sample in '{samples.folder}' could be compared ({len(names):,} tried). "
            f"The first is '{first.name}': {first.error}"
        )
    return found


def _pool(
    brief: Brief, memory: int | None, jobs: int | None, scheduler: str | None, progress: Progress
) -> Pool:
    if scheduler is not None:
        if find_spec("distributed") is None:
            raise Error(f"A cluster needs Dask. Add it with: {install_hint('dask')}")
        from onnxstep.comparison.sweeps.cluster import Cluster

        return Cluster(brief, scheduler, memory)
    budget = memory_budget(memory)
    return Processes(brief, jobs, budget) if jobs else InPlace(brief, budget, progress)


def _judgements(
    pool: Pool, brief: Brief, samples: Samples, names: Sequence[str]
) -> Iterator[Judgement | None]:
    """Yield each judgement as it comes, and None now and then while none does."""
    waiting, in_hand = deque(names), set[Future[Judgement]]()
    while waiting or in_hand:
        if pool.room() > len(in_hand) and waiting:
            name = waiting.popleft()
            try:
                inputs = samples.read(brief.model, name, brief.scenario.seed).values
            except Exception as error:
                yield Judgement.failed(name, cause(error))
            else:
                in_hand.add(pool.submit(name, inputs))
        else:
            done, in_hand = wait(in_hand, POLL_SECONDS, FIRST_COMPLETED)
            yield from (each.result() for each in done) if done else [None]


def _stage(tally: Tally) -> str:
    wrong, failed = tally.counts["mismatch"], tally.counts["error"]
    return f"{wrong:,} with a mismatch" + (f", {counted(failed, 'error')}" if failed else "")
