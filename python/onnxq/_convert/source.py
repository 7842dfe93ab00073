"""The repository to convert: a local folder, or a model on the Hugging Face Hub."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any
from urllib.parse import unquote

from .. import _core
from ..errors import Error
from .log import first_line

_HUB_URL = re.compile(
    r"(https?://)?(www\.)?(huggingface|hf)\.co/(?P<name>[^/?#]+(/[^/?#]+)??)"
    r"(/(tree|blob|resolve)/(?P<branch>[^/?#]+)[^?#]*)?/?([?#].*)?"
)


@dataclass(frozen=True)
class Source:
    """Files are named by their path from the repository's root, with ``/``. Hub files download on first use."""

    name: str
    root: Path
    files: frozenset[str]
    commit: str | None = None  # None for a folder
    hub_name: str = ""

    @staticmethod
    def folder(path: Path) -> Source:
        entries = [*path.glob("*"), *path.glob("*/*")]
        files = frozenset(entry.relative_to(path).as_posix() for entry in entries if not entry.is_dir())
        return Source(str(path), path.resolve(), files)

    @staticmethod
    def open(model: str, revision: str | None) -> Source:
        if Path(model).is_dir():
            if revision is not None:
                raise Error(f"--revision applies to the Hub, but {model} is a folder", "leave --revision out")
            source = Source.folder(Path(model))
        elif Path(model).exists():
            raise Error(f"{model} is a file", "give the model's folder; for one ONNX file use `onnxq quantize`")
        else:
            url = _HUB_URL.fullmatch(model)
            branch = unquote(url["branch"]) if url and url["branch"] else None
            source = _open_hub(url["name"] if url else model, revision or branch)
        if "config.json" not in source.files:
            raise Error(
                f"{model} has no config.json, which Transformers.js needs",
                "give the root of a Transformers model; for a diffusers folder or bare files use `onnxq quantize`",
            )
        return source

    def path(self, name: str) -> Path:
        """The file on disk. Refuses a name or a link that leads out of the repository."""
        parts = PureWindowsPath(name)  # splits at both kinds of slash, and knows drives
        if parts.anchor or ".." in parts.parts or "\0" in name:
            raise Error(f'{self.name}: "{name}" is outside the model\'s folder', "keep all files in that folder")
        if self.commit is not None and name in self.files:
            _download(self.name, name, self.commit)
        path = self.root / name
        if not path.is_file():
            raise Error(f'{self.name}: "{name}" is missing', "download or export the model again")
        if not _core.belongs_to_folder(path, self.root):
            raise Error(f'{self.name}: "{name}" links to a file outside the model\'s folder', "replace it by a copy")
        return path

    def fetch(self, names: Iterable[str]) -> Path:
        """The root, with these files present, for libraries that read a whole folder."""
        for name in sorted(names):
            self.path(name)
        return self.root

    def shards(self, name: str) -> list[str]:
        """The file of weights of this name, or its index and the files that it lists; else nothing."""
        if name in self.files:
            return [name]
        if (index := f"{name}.index.json") not in self.files:
            return []
        places = self.read_json(index).get("weight_map")
        return [index, *sorted(set(map(str, places.values() if isinstance(places, dict) else ())))]

    def safetensors(self) -> list[str]:
        return self.shards("model.safetensors")

    def read_json(self, name: str) -> dict[str, Any]:
        try:
            value = json.loads(self.path(name).read_bytes())
        except (ValueError, RecursionError) as error:
            raise Error(f"{self.name}: {name} is not valid JSON: {error}", "download or save it again") from error
        if not isinstance(value, dict):
            raise Error(f"{self.name}: {name} does not hold a JSON object", "download or save it again")
        return value


def _download(model: str, name: str, revision: str | None) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(model, name, revision=revision))
    except (OSError, ValueError) as error:
        raise Error(
            f'"{model}" is not a folder here, and its {name} cannot be had from the Hugging Face Hub: '
            + first_line(error.__cause__ or error),
            "check the name and the connection; a private or gated model needs `hf auth login`",
        ) from error


def _open_hub(model: str, revision: str | None) -> Source:
    from huggingface_hub import HfApi, constants

    # The snapshot's name is the commit, which keeps later downloads consistent if the branch moves.
    snapshot = _download(model, "config.json", revision).parent
    if constants.HF_HUB_OFFLINE:
        return Source(model, snapshot.resolve(), Source.folder(snapshot).files, hub_name=model)
    try:
        files = HfApi().list_repo_files(model, revision=snapshot.name)
    except (OSError, ValueError) as error:
        raise Error(
            f'cannot list the files of "{model}" on the Hugging Face Hub: {first_line(error)}',
            "check the connection, or set HF_HUB_OFFLINE=1 to use the files already downloaded",
        ) from error
    return Source(model, snapshot.resolve(), frozenset(files), snapshot.name, model)
