"""Whether a decoder gives the same logits from its cache as from the whole text."""

from dataclasses import replace

from onnxstep.checks.results import Outcome
from onnxstep.checks.scopes import site
from onnxstep.checks.subject import SkippedError, Subject
from onnxstep.comparison.calls.lockstep import Lockstep
from onnxstep.comparison.calls.partners import partner_for
from onnxstep.comparison.dispatch import UNCACHED
from onnxstep.comparison.options import Options
from onnxstep.comparison.tolerance import Tolerance
from onnxstep.comparison.variations.quantisation import is_dynamically_quantised, is_of_quantisation
from onnxstep.comparison.wording import subject as named
from onnxstep.execution.failures import NodeError
from onnxstep.execution.run import Run
from onnxstep.execution.scenario import Scenario
from onnxstep.inputs.resolve import resolve_inputs
from onnxstep.inputs.roles import Role, has_word, purpose_of
from onnxstep.model.program import Program
from onnxstep.programs.building import program_of, script_of
from onnxstep.programs.generation import Generation
from onnxstep.programs.options import Calls
from onnxstep.wording import counted, decibels

TOKENS = 3  # so that one call reads a cache that another has grown


def check_cache(subject: Subject) -> Outcome:
    program, scenario = _generation(subject)
    subject.need_outputs()
    calls = ["--generate", str(TOKENS)] * (program is not subject.whole)
    more = ["compare", "--against", UNCACHED, *calls]
    both = Lockstep(program, partner_for(program, scenario, UNCACHED, Options(), None), Tolerance())
    try:
        both.run(Run(program, scenario, subject.budget // 3), subject.progress)
    except NodeError as error:
        message = f"A call that reads the cache fails. {error}"
        return Outcome("failed", message, [site(*error.address)], ["run", *calls])
    if both.failure:
        raise SkippedError(f"It can't be given the whole text. {both.failure[1]}")
    if len(both.ours) < 2:
        raise SkippedError("The text ends at its first token. Give another prompt.")
    found = subject.compare(UNCACHED, scenario, program) if both.apart else None
    if found is None or found.verdict == "match":
        tokens = counted(len(both.ours), "token")
        return Outcome("passed", f"For {tokens}, the cache gives the logits of the whole text.")
    if not found.culprits:
        return Outcome(
            "failed" if found.verdict == "mismatch" else "warning", found.summary, (), more
        )
    first = found.culprits[0]
    message = (
        f"With its cache, the decoder leaves the path of the whole text "
        f"({decibels(found.output_db)}), at {named(first)}"
    )
    message += f" of {program.parts[first.part].name}." if first.part else "."
    if is_dynamically_quantised(program) and any(map(is_of_quantisation, found.culprits)):
        why = "It quantises dynamically, by all the tokens of a call, so that is by design."
        return Outcome("warning", f"{message} {why}", first.nodes, more)
    return Outcome("failed", message, first.nodes, more)


def _generation(subject: Subject) -> tuple[Program, Scenario]:
    """Return the user's generation, or else one from the first row of the inputs."""
    model, whole = subject.model, subject.whole
    if isinstance(script := script_of(whole), Generation) and script.has_cache:
        assert isinstance(whole, Program)
        return whole, subject.whole_scenario
    roles = {purpose_of(model, name).role for name in model.graph.required_inputs}
    if not roles >= {Role.IDS, Role.CACHE}:
        if Role.IDS in roles and any(
            has_word(x, "present|past|cache") for x in model.graph.outputs
        ):
            raise SkippedError("It writes a cache. Give the model that reads it as --with-past.")
        raise SkippedError("It is no decoder with a cache.")
    program = program_of(model, Calls(generate=TOKENS))
    assert isinstance(program, Program)
    if isinstance(program.script, Generation) and program.script.first.length == 1:
        advice = "Check the model that reads prompts, with this one as --with-past."
        raise SkippedError(f"It reads one token at a time. {advice}")
    inputs = subject.inputs
    for batch in (size for size in subject.sizes if size.is_batch):
        inputs = batch.taking([0])
    needed = {name: inputs[name] for name in program.graph.required_inputs if name in inputs}
    return program, replace(subject.scenario, inputs=resolve_inputs(program, needed).values)
