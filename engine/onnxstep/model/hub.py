"""Files on the Hugging Face Hub, named hf://OWNER/REPO/PATH and kept in the Hub's own cache."""

from __future__ import annotations

import io
import os
import posixpath
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any, TypeGuard
from urllib.parse import quote, unquote

from onnxstep.errors import Error, ModelError, suggestion
from onnxstep.installing import install_hint, python_command
from onnxstep.progress import Progress

MODELS_LISTED = 8

# One slash will do, since pathlib makes one of two.
_SCHEME = re.compile(r"hf:[/\\]+")
_ADDRESS = re.compile(r"([\w.-]+/[\w.-]+)(?:@(refs/pr/\d+|[^/]+))?(?:/(.*))?", re.ASCII)


class NotOnHubError(ModelError):
    """The repository is there, but has no such file."""


def is_hub_address(source: object) -> TypeGuard[str | os.PathLike[str]]:
    return isinstance(source, str | os.PathLike) and bool(_SCHEME.match(os.fsdecode(source)))


@dataclass(frozen=True)
class HubFile:
    repository: str
    path: str
    revision: str | None = None

    @classmethod
    def parse(cls, address: str | os.PathLike[str]) -> HubFile:
        text = _SCHEME.sub("", os.fsdecode(address), count=1).replace("\\", "/")
        match = _ADDRESS.fullmatch(text)
        if match is None or ".." in text.split("/"):
            raise ModelError(
                f"'hf://{text}' is not a Hub address. Write it as hf://OWNER/REPO/PATH, such as "
                "hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx."
            )
        return cls(match[1], (match[3] or "").strip("/"), match[2] and unquote(match[2]))

    def __str__(self) -> str:
        revision = f"@{quote(self.revision, safe='')}" if self.revision else ""
        return f"hf://{self.repository}{revision}/{self.path}"

    def beside(self, relative: str) -> HubFile:
        path = posixpath.join(posixpath.dirname(self.path), relative.replace("\\", "/"))
        return replace(self, path=posixpath.normpath(path))

    def pinned(self, downloaded: Path) -> HubFile:
        """Return this file at the commit that was downloaded, which names the cache's folder."""
        depth = len(PurePosixPath(self.path).parts)
        return replace(self, revision=downloaded.parents[depth - 1].name)

    def download(self, progress: Progress | None = None) -> Path:
        """Without `progress`, the Hub's client draws its own bar on a terminal or in a notebook."""
        client = _client()
        if not self.path:
            raise ModelError(f"{self} is a repository, not a file.{self.advice()}")
        bar = progress and _reporting_bar(f"Downloading {self.path}", progress)
        try:
            return Path(
                client.hf_hub_download(
                    self.repository, self.path, revision=self.revision, tqdm_class=bar
                )
            )
        except Error:
            raise
        except Exception as error:  # the client lets those of its HTTP library through
            raise _explained(self, error) from error

    def find_nearest(self, name: str) -> Path | None:
        """Download the file of that name from this one's folder, or the first above that has it."""
        failure = None
        for climbed in range(self.path.count("/") + 1):
            try:
                return self.beside("../" * climbed + name).download()
            except NotOnHubError:
                continue
            except ModelError as error:  # offline, one further up may still be in the cache
                failure = error
        if failure:
            raise failure
        return None

    def advice(self) -> str:
        """Name the models that the repository does have, if the Hub will say."""
        with suppress(Exception):
            files = _client().list_repo_files(self.repository, revision=self.revision)
            models = sorted(name for name in files if name.lower().endswith(".onnx"))
            if not models:
                return " It has no .onnx file."
            more = ", and more" if len(models) > MODELS_LISTED else ""
            listed = f" Its models are {', '.join(models[:MODELS_LISTED])}{more}."
            return suggestion(self.path, models) or listed
        return " Check the file's path on the repository's page."


def _client() -> Any:
    try:
        import huggingface_hub
    except ImportError:
        raise ModelError(
            f"An hf:// address needs huggingface_hub. Run: {install_hint('hub')}"
        ) from None
    return huggingface_hub


def _reporting_bar(stage: str, progress: Progress) -> type:
    from tqdm import tqdm

    class Bar(tqdm):  # type: ignore[type-arg]  # only its stubs are generic
        def __init__(self, **settings: Any) -> None:
            super().__init__(
                total=settings.get("total"), initial=settings.get("initial", 0), file=io.StringIO()
            )

        def update(self, n: float | None = 1) -> None:
            self.n += n or 0
            progress(stage, int(self.n), int(self.total) if self.total else None)

    return Bar


def _explained(file: HubFile, error: Exception) -> ModelError:
    from huggingface_hub import errors

    name = file.repository
    login = f"log in with `{python_command()} -m huggingface_hub.cli.hf auth login`"
    if isinstance(error, errors.GatedRepoError):
        return ModelError(f"{name} is gated. Ask for access on its page, and {login}.")
    if isinstance(error, errors.RepositoryNotFoundError):
        return ModelError(f"The Hub has no repository {name}. If it is private, {login}.")
    if isinstance(error, errors.RevisionNotFoundError):
        return ModelError(f"{name} has no branch, tag or commit '{file.revision}'.")
    if isinstance(error, errors.HFValidationError):
        return ModelError(f"'{name}' can't be the name of a repository. Check the address.")
    cause = error.__cause__ if isinstance(error, errors.LocalEntryNotFoundError) else error
    if isinstance(cause, errors.HfHubHTTPError):
        status = cause.response.status_code
        if status == 404:  # a mirror may not say what it is that is missing
            return NotOnHubError(f"{name} has no file '{file.path}'.")
        step = f"Check the name, or {login}" if status in (401, 403) else "Try again later"
        return ModelError(f"The Hub refused {file} (HTTP {status}). {step}.")
    if isinstance(error, errors.LocalEntryNotFoundError):
        return ModelError(
            f"{file} is not in the cache, and the Hub can't be reached. "
            "Check the connection, and that HF_HUB_OFFLINE is not set."
        )
    reason = str(error).partition("\n")[0].rstrip(".") or type(error).__name__
    return ModelError(f"Can't download {file}: {reason}. Try again.")
