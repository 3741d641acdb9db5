"""Running the session in another precision, and overriding it in places."""

from onnxstep.errors import Error
from onnxstep.execution import Assignment, Override, Policy, as_policy, changed_constants
from onnxstep.wording import counted
from onnxstep_app.web import parts
from onnxstep_app.web.page import Page
from onnxstep_app.web.restarting import restart


def policy_of(page: Page) -> Policy | None:
    return page.run.scenario.precision


def switch(page: Page, policy: Policy | None) -> str:
    """Run in another precision, from the same step and with the same edits. Returns any notes."""
    if policy == policy_of(page):
        return ""
    step = page.cursor.main.step
    notes = restart(page.workspace, precision=policy)
    if step:
        page.session.seek(step)
    return " ".join(notes)


def set_precision(page: Page, name: str | None) -> str:
    old = policy_of(page)
    policy = as_policy(name)
    if policy and old:
        policy = policy.overridden(old.overrides)
    notes = [switch(page, policy)]
    changed = changed_constants(Assignment(page.model, policy)) if policy else []
    if clamped := [each for each in changed if each.change == "clamped"]:
        notes.append(f"Clamped {counted(len(clamped), 'constant')}, such as {clamped[0]}.")
    return " ".join(notes).strip()


@parts.command("override")
def override(page: Page, kind: str, target: str, value: str = "fp32") -> str:
    """Give a target a type, or with no `value` take its override away."""
    policy, key = policy_of(page) or Policy("fp32"), (kind, target.strip())
    if not key[1]:
        raise Error("Name an operator, a scope or a node.")
    if value:
        return switch(page, policy.overridden([Override(*key, value)]))
    rest = Policy(policy.name, tuple(each for each in policy.overrides if each[:2] != key))
    return switch(page, None if rest == Policy("fp32") else rest)


def clear_overrides(page: Page) -> str:
    policy = policy_of(page)
    return switch(page, Policy(policy.name) if policy and policy.name != "fp32" else None)
