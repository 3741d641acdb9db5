"""Compares a run of many calls with another side's."""

from contextlib import ExitStack

from onnxstep.comparison.calls.choosing import decisive_call, examine_calls
from onnxstep.comparison.calls.examining import Examiner
from onnxstep.comparison.calls.lockstep import Lockstep
from onnxstep.comparison.calls.partners import partner_for
from onnxstep.comparison.calls.ranking import Ranker
from onnxstep.comparison.calls.reporting import Findings, report
from onnxstep.comparison.calls.unexplained import is_rounding
from onnxstep.comparison.dispatch import Other
from onnxstep.comparison.headline import announce_gate
from onnxstep.comparison.options import Options
from onnxstep.comparison.results import Comparison, run_of
from onnxstep.comparison.scenarios import compare_scenario
from onnxstep.execution.scenario import Scenario
from onnxstep.experiments.masks import NO_MASK, check_mask_name
from onnxstep.experiments.metrics.goal import goal_of
from onnxstep.experiments.scoring import Scorer
from onnxstep.experiments.sides import Side
from onnxstep.model.graph import Model
from onnxstep.model.program import MAIN, Program
from onnxstep.progress import Progress
from onnxstep.runtimes.peer import Peer

OUR_SHARE, CALL_SHARE = 0.2, 0.3  # of the memory budget: for all our calls, and to compare one
FINEST_RTOL = 1e-7  # with which every rounding of a node counts as its error


def compare_run(
    model: Model,
    scenario: Scenario,
    against: Other,
    options: Options,
    budget: int,
    progress: Progress,
    peer: Peer | None = None,
) -> Comparison:
    """Compare a model's one call, or a program's many."""
    if not isinstance(model, Program):
        return compare_scenario(model, scenario, against, options, budget, progress, peer)
    if options.mask is not None:
        check_mask_name(model.parts[MAIN].graph, options.mask)
    with ExitStack() as undo:
        partner = partner_for(model, scenario, against, options, peer)
        undo.callback(partner.close)
        side = Side(model, scenario, int(budget * OUR_SHARE), progress)
        both = Lockstep(model, partner, options.tolerance)
        both.run(side.run, progress)
        examiner = Examiner(side.run, both, options, int(budget * CALL_SHARE), progress)
        undo.callback(examiner.close)
        found = report(_diagnose(side, both, examiner, options))
        undo.pop_all()
    return found


def _diagnose(side: Side, both: Lockstep, examiner: Examiner, options: Options) -> Findings:
    is_chosen = options.metric is not None or options.target is not None or bool(options.focus)
    goal = options.goal if is_chosen or not both.tokens else goal_of("kl")
    scorer, scenario = Scorer(side, NO_MASK, goal), side.scenario
    if goal.target is not None:
        announce_gate(scorer.measured(*both.shared_outputs(side)), examiner.progress)
    decisive = decisive_call(both)
    examine_calls(side.run, both, examiner, decisive)
    calls = list(examiner.calls.values())
    is_blameless = not both.failure and not any(each.culprits for each in calls)
    has_draws = any(run_of(each).adopted for each in calls)
    is_unexplained = is_blameless and not has_draws and not is_rounding(both, scenario, examiner)
    if is_unexplained and (both.partner.shares_state or decisive == both.apart[0]):
        examiner.examine(decisive, reweigh=True, rtol=FINEST_RTOL)
    is_ranked = not goal.is_plain and is_chosen
    ranker = Ranker(both, scenario, examiner, decisive)
    suspects = ranker.rank(scorer if is_ranked else None, side.outputs())
    return Findings(
        side, both, examiner, scorer, suspects, decisive, is_ranked, is_unexplained, has_draws
    )
