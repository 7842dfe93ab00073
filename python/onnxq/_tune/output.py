"""Publishes the files of a tuning together, and spares those that are not its own."""

from __future__ import annotations

import contextlib
import hashlib
import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .._files import cannot_write, clear_leftovers, nearest_folder, scratch_folder
from ..errors import Error

RECIPE_NAME = "recipe.json"
_SEAL = "tuned"


def sealed(recipe: dict[str, Any]) -> dict[str, Any]:
    """With a digest of itself, by which a later run tells it from one that the user has saved or edited."""
    rest = {key: value for key, value in recipe.items() if key != _SEAL}
    return {_SEAL: hashlib.sha256(json.dumps(rest, sort_keys=True).encode()).hexdigest()[:16], **rest}


def check_recipe_destination(path: Path) -> None:
    if not path.exists():
        return
    with contextlib.suppress(OSError, ValueError, RecursionError):
        found = json.loads(path.read_bytes())
        if isinstance(found, dict) and found == sealed(found):
            return
    raise Error(
        f"{path} was not written by tune, or has been edited since, so it is not replaced",
        "move it away, or choose another folder with -o",
    )


class Outbox(contextlib.ExitStack):
    """Files that wait, complete, on the file systems of their destinations until ``publish`` renames them all."""

    def __init__(self) -> None:
        super().__init__()
        self._waiting: dict[Path, Path] = {}

    def add_text(self, path: Path, text: str) -> None:
        with self._staging(path) as staged:
            staged.write_text(text, encoding="utf-8")

    def add_file(self, path: Path, source: Path) -> None:
        with self._staging(path) as staged:
            shutil.copyfile(source, staged)

    def publish(self) -> None:
        for path, staged in self._waiting.items():
            try:
                staged.replace(path)
            except OSError as error:
                raise cannot_write(path, error) from error

    @contextlib.contextmanager
    def _staging(self, path: Path) -> Iterator[Path]:
        try:
            clear_leftovers(path.absolute().parent.parent)  # from a run that was killed before the folder existed
            folder = self.enter_context(scratch_folder(nearest_folder(path.absolute().parent)))
            self._waiting[path] = folder / path.name
            yield folder / path.name
        except OSError as error:
            raise cannot_write(path, error) from error
