"""The run folder: who may write to it, what it was made from, and whether it has finished."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from itertools import count
from pathlib import Path
from typing import Any

import tomli_w
from filelock import FileLock, Timeout

from acclimate import cache
from acclimate.errors import AcclimateError, some_of
from acclimate.files import PARTIAL, read_text, write_json, write_text
from acclimate.settings import Settings, changed, read_toml

CONFIG = "config.toml"
INPUTS = "inputs.json"
SUMMARY = "summary.json"  # written last, so it marks a finished run
PREDICTIONS = "predictions.csv"
CHECKPOINT = "checkpoint.safetensors"
METRICS = "metrics.jsonl"
MODEL_FOLDER = "model"
COMPANIONS = "companions"
REPORT = "report.html"
REVIEW = "review.csv"
SNAPSHOT = "snapshot.safetensors"
# All that replacing a run may delete, in an order that never leaves an old part looking current.
# review.csv is not among them, because someone may have worked on it.
OWN_FILES = (SUMMARY, CHECKPOINT, MODEL_FOLDER, COMPANIONS, PREDICTIONS, REPORT, SNAPSHOT, METRICS, INPUTS, CONFIG)


def default_folder(stem: str, existing: bool = False) -> Path:
    """The first of run, run-2, run-3 and so on that is free or, if `existing`, the last that is taken."""
    folders = (Path(stem if number == 1 else f"{stem}-{number}") for number in count(1))
    taken = Path(stem)
    while (folder := next(folders)).exists():
        taken = folder
    return taken if existing else folder


@dataclass(frozen=True)
class Run:
    path: Path
    resume: bool = False
    overwrite: bool = False

    @property
    def continued(self) -> bool:
        return self.resume and (self.path / INPUTS).is_file()

    @property
    def finished(self) -> bool:
        return self.continued and (self.path / SUMMARY).is_file()

    def settings(self) -> Settings:
        """What new settings are laid over: a continued run's own, so that they need not be typed again."""
        return changed(Settings(), read_toml(self.path / CONFIG)) if self.continued else Settings()

    def summary(self) -> dict[str, Any]:
        return json.loads(read_text(self.path / SUMMARY))

    @contextmanager
    def claimed(self, settings: Settings) -> Iterator[None]:
        """Refuse, before any work, a folder that is in use or holds what must not be lost."""
        lock = cache.folder() / "locks" / cache.digest(self.path.resolve())
        try:
            with FileLock(lock, timeout=0):
                self._check(settings)
                yield
        except Timeout:
            raise AcclimateError(f"Another process is working on {self.path}.") from None

    def _check(self, settings: Settings) -> None:
        if self.resume and self.overwrite:
            raise AcclimateError("Choose either --resume or --overwrite.")
        if blocker := next((p for p in (self.path, *self.path.parents) if p.exists() and not p.is_dir()), None):
            raise AcclimateError(f"{blocker} is a file. A run needs a folder.")
        if self.continued:
            before, now = _table(self.settings()), _table(settings)
            if differing := [name for name in now if now[name] != before[name]]:
                raise AcclimateError(
                    f"Cannot resume {self.path}: these settings have changed: {some_of(differing)}. "
                    "Restore them, or start another run."
                )
            return
        present = [path.name for path in self.path.glob("*") if not path.name.startswith(".")]
        stopped_at_once = present == [CONFIG] and read_toml(self.path / CONFIG) == _table(settings)
        if self.overwrite and INPUTS not in present and not stopped_at_once and (clashes := {*OWN_FILES} & {*present}):
            raise AcclimateError(f"{self.path} is not a run, so {some_of(sorted(clashes))} there will not be replaced.")
        if present and not self.overwrite and not stopped_at_once:
            raise AcclimateError(
                f"{self.path} already exists and is not empty. Choose another folder with -o, "
                "continue a run with --resume, or replace it with --overwrite."
            )

    def begin(self, settings: Settings, data_digest: str) -> None:
        """Called once the input is known to be good, so that bad input never costs an old run."""
        for draft in (*self.path.glob(f".*{PARTIAL}"), *self.path.glob(f"model/.*{PARTIAL}")):
            draft.unlink()
        if self.continued:
            if json.loads(read_text(self.path / INPUTS))["data"] != data_digest:
                raise AcclimateError(
                    f"Cannot resume {self.path}: the data (images or labels) has changed since it began. "
                    "Restore it, or start another run."
                )
            return
        for path in (self.path / name for name in OWN_FILES):
            shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)
        write_text(self.path / CONFIG, tomli_w.dumps(_table(settings)))
        write_json(self.path / INPUTS, {"data": data_digest})

    def finish(self, summary: dict[str, Any]) -> None:
        write_json(self.path / SUMMARY, summary)
        (self.path / CHECKPOINT).unlink(missing_ok=True)


def _table(settings: Settings) -> dict[str, Any]:
    table = asdict(settings)
    return {**table, "options": {name: value for name, value in table["options"].items() if value is not None}}
