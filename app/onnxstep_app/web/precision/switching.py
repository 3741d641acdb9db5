"""The Precision menu: running the session in another precision, and overriding it in places."""

from onnxstep.errors import Error
from onnxstep.execution import TYPES, Assignment, Override, Policy, as_policy, changed_constants
from onnxstep.present.study import TYPE_NAMES
from onnxstep.wording import counted
from onnxstep_app.web import parts
from onnxstep_app.web.elements import (
    Element,
    button,
    choice,
    does,
    el,
    form,
    heading,
    icon_button,
    menu,
    menu_item,
    shows,
)
from onnxstep_app.web.page import Page

_CHOICES = {
    None: "The model's own types",
    "fp16": "Weights and results are really rounded",
    "bf16": "The range of float32, with fewer digits",
    "mixed": "Products, sums, Pow, Exp and Log stay float32",
    "fp64": "The yardstick",
}
_KINDS = {"op": ("Operator", "Softmax"), "scope": ("Scope", "layer.0"), "node": ("Node", "a name")}


def policy_of(page: Page) -> Policy | None:
    return page.run.scenario.precision


def switch(page: Page, policy: Policy | None) -> str:
    """Run in another precision, from the same step and with the same edits. Returns any notes."""
    if policy == policy_of(page):
        return ""
    step, edits = page.cursor.main.step, page.session.edits
    notes = page.workspace.restart_with(precision=policy)
    for edit in edits:
        try:
            page.session.edit(edit.tensor, edit.value, edit.index)
        except Error as error:
            notes.append(f"The edit of '{edit.tensor}' was dropped. {error}")
    if step or edits:
        page.session.seek(step)
    return " ".join(notes)


@parts.tool(10)
def precision_menu(page: Page) -> Element:
    policy = policy_of(page)
    name, overrides = (policy.name, policy.overrides) if policy else (None, ())
    items = [
        menu_item(
            each or "As stored",
            hint,
            role="menuitemradio",
            aria_checked=each == name,
            **does("set_precision", name=each),
        )
        for each, hint in _CHOICES.items()
    ]
    count = bool(overrides) and el("span.count", f"+{len(overrides):,}", title="Overrides")
    return menu(
        [el("span.muted", "Precision"), el("span.clipped", name or "as stored"), count],
        items,
        heading("More"),
        menu_item("Overrides…", "By operator, scope or node", **shows(dialog="overrides")),
        menu_item("What does float16 break?", "Opens the Precision tab", **shows(tab="precision")),
        classes="precision-menu",
        id="precision-menu",
    )


@parts.command("set_precision")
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


@parts.command("clear_overrides")
def clear_overrides(page: Page) -> str:
    policy = policy_of(page)
    return switch(page, Policy(policy.name) if policy and policy.name != "fp32" else None)


@parts.dialog("overrides", "Precision overrides")
def overrides_dialog(page: Page) -> Element:
    policy = policy_of(page)
    listed = policy.overrides if policy else ()
    kind = name if (name := page.view.get("override_kind")) in _KINDS else "op"
    kinds = [(name, title) for name, (title, _) in _KINDS.items()]
    fields = el(
        ".override-fields",
        choice(kinds, name="kind", value=kind, data_bind="override_kind", aria_label="Override by"),
        el(
            "input.mono",
            name="target",
            placeholder=_KINDS[kind][1],
            aria_label="Name",
            data_focus="",
        ),
        choice(_type_choices(), name="value", aria_label="Type"),
        button("Add", type="submit", classes="primary"),
    )
    about = f"Exceptions to {policy.name if policy else 'fp32'}. Where two apply, the later counts."
    return el(
        ".overrides",
        el("p.muted", about),
        bool(listed) and el(".override-list", map(_override_row, listed)),
        form(does("override"), fields),
        len(listed) > 1 and el("button.link", "Remove them all", **does("clear_overrides")),
    )


def _type_choices() -> list[tuple[str, str]]:
    return [(name, TYPE_NAMES[name]) for name in sorted(TYPES, key=lambda name: name != "fp32")]


def _override_row(each: Override) -> Element:
    remove = does("override", kind=each.kind, target=each.target, value="")
    return el(
        ".override",
        el("span.muted", _KINDS[each.kind][0]),
        el("span.clipped.name", el("bdi", each.target), title=each.target),
        el("span", TYPE_NAMES[each.precision]),
        icon_button("close", f"Remove the override of {each.target}", **remove),
    )
