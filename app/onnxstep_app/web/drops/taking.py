"""Does what dropped files say. Every question comes before the first change."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from dash import Input, callback, set_props

from onnxstep.comparison import is_dump, with_saved_inputs
from onnxstep.debug import is_saved_on
from onnxstep.errors import Error, InputError
from onnxstep.inputs import Feed, Media, Revision, Samples, resolve_inputs, revised
from onnxstep.model import Model
from onnxstep.programs import script_of
from onnxstep.runtimes import RUNTIMES
from onnxstep.tensors import Value, tensors_in
from onnxstep.wording import counted, listed
from onnxstep_app.web.commands import run_action, run_command
from onnxstep_app.web.compare import sweeping
from onnxstep_app.web.compare.compared import compared
from onnxstep_app.web.compare.requests import FILE, GIVEN, INPUTS, UNEDITED, Request, remember
from onnxstep_app.web.drops.choosing import Roles, joined, roles_of
from onnxstep_app.web.drops.fields import Field, field_values
from onnxstep_app.web.drops.generating import part_notes
from onnxstep_app.web.drops.placing import BESIDE, as_one, waiting
from onnxstep_app.web.drops.sessions import reopen
from onnxstep_app.web.drops.sorting import (
    Tensors,
    missing_weights,
    sort_files,
    sort_tensors,
    weight_files,
)
from onnxstep_app.web.jobs import ask_first, ask_which, change_view
from onnxstep_app.web.opened import MOST_NOTES, main_model, open_afresh, open_export
from onnxstep_app.web.page import Page
from onnxstep_app.web.profile import work as profiling
from onnxstep_app.web.restarting import restart


@callback(Input("drop", "dropped"), prevent_initial_call=True)
def take_drop(dropped: dict[str, Any]) -> None:
    paths, is_for_page = list(map(Path, dropped["paths"])), not dropped["fields"]

    def fill(page: Page, fields: list[Field]) -> str:
        nonlocal is_for_page
        filled, note = field_values(page, _uploads(page, paths), fields, dropped["is_aimed"])
        for field, path in filled:
            set_props(field, {"value": str(path)})
        is_for_page = not filled
        return note if filled else ""

    if not is_for_page:
        run_action(fill, dropped["fields"])
    if is_for_page:
        run_command(take_files, paths, then={"dialog": None})


def take_files(page: Page, paths: Sequence[Path]) -> str:
    return " ".join(_Drop(page, _uploads(page, paths)).take())


def _uploads(page: Page, paths: Sequence[Path]) -> Sequence[Path]:
    if not all(page.workspace.is_upload(path) and path.exists() for path in paths):
        raise Error("Those files are no longer on the server. Drop them again.")
    return paths


class _Drop:
    def __init__(self, page: Page, paths: Sequence[Path]) -> None:
        self.page, self.workspace = page, page.workspace
        self.found = sort_files(paths, main_model(page))
        self.notes: list[str] = []
        self.joined: list[Path] = []  # the weights that have found their model
        self.tensors: dict[Tensors, list[Path]] = {}
        self.dump: Path | None = None

    def take(self) -> list[str]:
        found, request = self.found, self._shown_request()
        models = [self._with_weights(each) for each in found.models]
        roles, session = Roles(), self._session(models)
        if session:
            self.notes[:0] = reopen(self.page, session, models[0] if models else None)
            found.unused |= dict.fromkeys(found.tensors, "A saved session has its own inputs.")
        else:
            roles = roles_of(self.page, models) if models else self._with_new_weights()
            self._sort_tensors(roles.opened or self.page.model)
            self._run(roles)
            self._ask_for_prompt(roles)
        self._keep_for_later()
        self._compare(roles.second, request if roles.opened is None else None)
        self._profile()
        self._mention_the_rest()
        return self.notes

    def _with_weights(self, model: Model) -> Model:
        model, files = joined(self.page, model, self.found.weights)
        self.joined += files
        if files:
            self.notes.append(f"{model.name} has its weights from {_names(files)}.")
        if missing := missing_weights(model):
            self.notes.append(f"{model.name} lacks its weights. Drop {listed(missing)} too.")
        return model

    def _with_new_weights(self) -> Roles:
        current, names = main_model(self.page), {path.name for path in self.found.weights}
        missing = missing_weights(current)
        if replaced := sorted(names & weight_files(current).keys() - set(missing)):
            choices = {"use": f"Run {current.name} on it", "wait": "Keep it for a new export"}
            if ask_which(f"{current.name} already has a {listed(replaced)}.", choices) == "wait":
                return Roles()
        if not names or not (missing or replaced):
            return Roles()
        model = self._with_weights(current)
        return Roles() if model is current else Roles(model, keeps_work=True)

    def _session(self, models: Sequence[Model]) -> Path | None:
        """A session may also be an earlier drop's, which has been waiting for this model."""
        sessions, earlier = self.found.sessions, waiting(self.workspace).session
        if len(sessions) > 1:
            choices = {str(path): path.name for path in sessions}
            return Path(ask_which("Which session should be opened?", choices))
        if not sessions and earlier and len(models) == 1 and is_saved_on(earlier, models[0]):
            return earlier
        return next(iter(sessions), None)

    def _sort_tensors(self, model: Model) -> None:
        if self.found.tensors:
            self.tensors = sort_tensors(self.found.tensors, model, self._media(model))
        if unclear := self.tensors.pop("unclear", None):
            question = f"No tensor in {_names(unclear)} is named after one of {model.name}."
            choices = {"activations": "Compare with them, pairing tensors by their values"}
            choices["inputs"] = "Take them as inputs"
            kind: Tensors = "inputs" if ask_which(question, choices) == "inputs" else "activations"
            self.tensors.setdefault(kind, []).extend(unclear)
        if activations := self.tensors.get("activations"):
            self.dump = as_one(self.workspace, activations)

    def _run(self, roles: Roles) -> None:
        """Open the model and give it its inputs, in one change."""
        page, model = self.page, roles.opened
        if model is None:
            feed = self._revised(page.model, page.feed)
            if feed is not page.feed:
                self.notes += [*feed.notes[:MOST_NOTES], *restart(self.workspace, inputs=feed)]
        elif roles.keeps_work:
            self.notes.extend(open_export(page, model, self._revised_or_kept))
            what = "as a new export" if self.found.models else "again"
            self.notes.insert(0, f"Opened {model.name} {what}, keeping your work.")
        else:
            feed = self._revised_or_kept(model, Feed({}))
            self.notes += open_afresh(page, model, feed if feed.values else None)
            self.notes.insert(0, f"Opened {model.name}.")

    def _ask_for_prompt(self, roles: Roles) -> None:
        if roles.opened and script_of(roles.opened):
            self.notes[1:1] = part_notes(roles.opened)
            if (feed := self.page.feed).values.keys() <= feed.generated:
                change_view(dialog="calls")

    def _revised_or_kept(self, model: Model, feed: Feed) -> Feed:
        try:
            return self._revised(model, feed)
        except InputError as error:
            other = "the present" if feed.values else "generated"
            ask_first(str(error), f"Open {model.name} on {other} inputs")
            return feed

    def _revised(self, model: Model, feed: Feed) -> Feed:
        files, media = self.tensors.get("inputs", []), self._media(model, feed)
        seed = self.page.run.scenario.seed
        if files or (self.found.tokenizers and media.texts):
            feed = revised(model, feed, Revision(files=files, media=media), seed)
            self.notes += [f"Now running on {_names(files)}."] * bool(files)
        elif self.dump and (saved := self._saved_inputs(model, feed, self.dump)):
            feed = saved
            self.notes.append(f"Now running on the inputs in {self.dump.name}.")
        return feed

    def _saved_inputs(self, model: Model, feed: Feed, dump: Path) -> Feed | None:
        _, inputs = with_saved_inputs(model, dump, None, next(iter(self.found.mappings), None))
        if not inputs:
            return None
        saved = resolve_inputs(model, inputs, seed=self.page.run.scenario.seed, fill=True)
        own = feed.values.keys() - feed.generated
        differing = [
            x for x in own & saved.values.keys() if not _are_equal(feed.values[x], saved.values[x])
        ]
        if own and not differing:
            return None
        question = f"{dump.name} was made from other inputs than this run's."
        choices = {"theirs": "Run on its inputs", "ours": "Keep the present inputs"}
        return None if differing and ask_which(question, choices) == "ours" else saved

    def _media(self, model: Model, feed: Feed | None = None) -> Media:
        is_open = model is self.page.model
        media = (feed or (self.page.feed if is_open else Feed({}))).origins.media
        earlier = (
            waiting(self.workspace).tokenizers.get(self.workspace.model_id) if is_open else None
        )
        return replace(
            media, tokenizer=next(iter(self.found.tokenizers), earlier or media.tokenizer)
        )

    def _keep_for_later(self) -> None:
        kept = waiting(self.workspace)
        kept.weights = {name: x for name, x in kept.weights.items() if x not in self.joined}
        if spare := [path for path in self.found.weights if path not in self.joined]:
            kept.weights |= {path.name: path for path in spare}
            self.notes.append(f"Took {_names(spare)} as weights. Drop their model too.")
        for path in self.found.tokenizers[:1]:
            kept.tokenizers = {self.workspace.model_id: path}
            self.notes.append(f"{path.name} will tokenise the text that is given under Inputs.")

    def _shown_request(self) -> Request | None:
        """Return the comparison on show, if it can be made on other inputs too."""
        shown = compared(self.page) or sweeping.swept(self.page)
        request = shown.request if shown else None
        if request is None or request.against in (GIVEN, INPUTS, UNEDITED) or is_dump(request.path):
            return None
        return replace(request, sample="")

    def _compare(self, second: Model | None, shown: Request | None) -> None:
        mapping, other = next(iter(self.found.mappings), None), second.path if second else self.dump
        request = Request(FILE, other, mapping) if other else None
        if files := self.tensors.get("samples"):
            samples = Samples(as_one(self.workspace, files), media=self._media(self.page.model))
            self.notes.append(f"Took {counted(len(samples.names()), 'sample')}.")
            if (request := request or shown) is None:
                remember(self.workspace, Request(next(iter(RUNTIMES)), samples=samples))
                change_view(dialog="samples", against=None)
                return
            request = replace(request, samples=samples)
        if request:
            sweeping.begin(self.workspace, request)
            self.notes.append(f"Comparing with {request.label}.")
            change_view(tab="compare")
        if second and self.dump:
            self.found.unused[self.dump] = "One comparison is made at a time."
        if mapping and not other:
            self.found.unused[mapping] = "Drop a mapping together with what it is for."

    def _profile(self) -> None:
        for path in self.found.profiles[:1]:
            profiling.start(self.page, runtime="file", path=str(path))
            self.notes.append(f"Profiling, with onnxruntime's times from {path.name}.")
            change_view(tab="profile")

    def _mention_the_rest(self) -> None:
        unused = self.found.unused | dict.fromkeys(
            [*self.found.profiles[1:], *self.found.tokenizers[1:]], ""
        )
        if self.found.models:
            unused = {path: why for path, why in unused.items() if path.name not in BESIDE}
        reasons = list(dict.fromkeys(filter(None, unused.values())))[:MOST_NOTES]
        if unused and not self.notes:
            raise Error(" ".join(reasons) or f"{_names(list(unused))} is of no use to the page.")
        self.notes += [f"Left out {_names(list(unused))}.", *reasons] * bool(unused)


def _names(paths: Sequence[Path]) -> str:
    return listed([path.name for path in paths])


def _are_equal(a: Value, b: Value) -> bool:
    ours, theirs = list(tensors_in(a)), list(tensors_in(b))
    return len(ours) == len(theirs) and all(
        np.array_equal(x, y, equal_nan=x.dtype.kind == "f")
        for x, y in zip(ours, theirs, strict=True)
    )
