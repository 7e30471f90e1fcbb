"""The run folder: who may write to it, what it was made from, and whether it has finished."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import tomli_w
from filelock import FileLock, Timeout

from acclimate.errors import AcclimateError, some_of
from acclimate.model import saved
from acclimate.model.saved import MODEL_FOLDER
from acclimate.runtime import cache
from acclimate.runtime.files import PARTIAL, file_digest, read_json, set_aside, write_json, write_text
from acclimate.settings import Settings, changed, read_toml
from acclimate.training.loop import CHECKPOINT, METRICS

CONFIG = "config.toml"
INPUTS = "inputs.json"
SUMMARY = "summary.json"  # written last, so it marks a finished run
PREDICTIONS = "predictions.csv"
COMPANIONS = "companions"
REPORT = "report.html"
REVIEW = "review.csv"
SNAPSHOT = "snapshot.safetensors"
OWN_FILES = (SUMMARY, CHECKPOINT, MODEL_FOLDER, COMPANIONS, PREDICTIONS, REPORT, SNAPSHOT, METRICS, INPUTS, CONFIG)
EDITABLE = (PREDICTIONS, REVIEW, CONFIG)  # replaced only if they still have the digests that inputs.json lists
LOCK = ".acclimate-lock"
# Results gather here, and move into place once all are whole. A run that replaces another also trains here.
PENDING = ".acclimate-pending"


def default_folder(stem: str, existing: bool = False) -> Path:
    """The first of run, run-2, run-3 and so on that is free or, if `existing`, the last that is taken."""
    folders = (Path(stem if number == 1 else f"{stem}-{number}") for number in count(1))
    taken = Path(stem)
    while (folder := next(folders)).exists():
        taken = folder
    return taken if existing else folder


@dataclass(frozen=True)
class Run:
    """With both `resume` and `overwrite`, an unfinished run of the same data and settings is continued, and any
    other is replaced."""

    path: Path
    resume: bool = False
    overwrite: bool = False

    @property
    def work(self) -> Path:
        """The folder of the latest training: its settings, checkpoint and metrics."""
        return self.path / PENDING if (self.path / PENDING / CONFIG).is_file() else self.path

    @property
    def continued(self) -> bool:
        begun = any((folder / INPUTS).is_file() for folder in (self.work, self.path))
        return self.resume and not self.overwrite and begun

    @property
    def finished(self) -> bool:
        return (self.work / SUMMARY).is_file()

    def settings(self) -> Settings:
        """What new settings are laid over: a continued run's own, so that they need not be typed again."""
        return changed(Settings(), read_toml(self.work / CONFIG)) if self.continued else Settings()

    def summary(self) -> dict[str, Any]:
        return read_json(self.path / SUMMARY, "method", "verdict", "estimate", "counts", "adapted", "class_shares")

    @contextmanager
    def claimed(self, settings: Settings) -> Iterator[None]:
        """Refuse, before any work, a folder that is in use or holds what must not be lost."""
        ancestry = (self.path, *self.path.parents)
        if blocker := next((each for each in ancestry if each.exists() and not each.is_dir()), None):
            raise AcclimateError(f"{blocker} is a file. A run needs a folder.")
        created = list(takewhile(lambda each: not each.exists(), ancestry))
        lock = FileLock(self.path / LOCK, timeout=0)
        try:
            lock.acquire()
        except Timeout:
            raise AcclimateError(f"Another process is working on {self.path}.") from None
        except OSError as error:
            raise AcclimateError(f"Could not write to {self.path}: {error.strerror}.") from error
        try:
            if (self.path / PENDING / SUMMARY).is_file():  # interrupted while moving its results into place
                self._publish()
            self._check(settings)
            yield
        finally:
            with suppress(OSError):  # Windows keeps an open file, which the release then deletes
                (self.path / LOCK).unlink()
            lock.release()
            with suppress(OSError):
                for folder in created:
                    folder.rmdir()

    def _present(self) -> list[str]:
        return [path.name for path in self.path.glob("*") if not path.name.startswith(".")]

    def _is_run(self) -> bool:
        """Either file proves it, so that damage to the other does not block the folder."""
        with suppress(AcclimateError):
            if cache.KEY.fullmatch(str(read_json(self.path / INPUTS, "data")["data"])):
                return read_toml(self.path / CONFIG).keys() >= {"method", "backbone", "effort"}
        with suppress(AcclimateError):
            return bool(self.summary())
        return False

    def _check(self, settings: Settings) -> None:
        present = self._present()
        stopped_at_once = present == [CONFIG] and (self.path / CONFIG).read_bytes() == _toml(settings).encode()
        if not present or stopped_at_once:
            return
        if not (self.overwrite or self.continued):
            raise AcclimateError(
                f"{self.path} already exists and is not empty. Choose another folder with -o, "
                "continue a run with --resume, or replace it with --overwrite."
            )
        if self.continued:
            self._inputs()
        if (clashes := {*OWN_FILES} & {*present}) and not self._is_run():
            raise AcclimateError(f"{self.path} is not a run, so {some_of(sorted(clashes))} there will not be replaced.")
        if self.continued:
            before, now = _table(self.settings()), _table(settings)
            if differing := [name for name in now if now[name] != before[name]]:
                raise AcclimateError(
                    f"Cannot resume {self.path}: these settings have changed: {some_of(differing)}. "
                    "Restore them, or start another run."
                )

    def _inputs(self) -> dict[str, Any]:
        try:
            return read_json(self.work / INPUTS, "data")
        except AcclimateError as error:
            raise AcclimateError(f"Cannot resume {self.path}: {error} Start another run.") from error

    def begin(self, settings: Settings, data_digest: str, measuring_digest: str | None) -> None:
        """Called once the input is known to be good. `measuring_digest` stands for the answers that never train."""
        for draft in self.path.glob(f".*.{'[0-9a-f]' * 8}{PARTIAL}"):
            draft.unlink()
        if self.continued:
            inputs = self._inputs()
            new_answers = self.finished and measuring_digest not in (None, inputs.get("measuring"))
            if inputs["data"] != data_digest or new_answers:
                raise AcclimateError(
                    f"Cannot resume {self.path}: the data (images, labels or answers) has changed since it began. "
                    "Restore it, start another run, or use --overwrite in place of --resume."
                )
        elif not (self.resume and self._is_unfinished(settings, data_digest)):
            shutil.rmtree(self.path / PENDING, ignore_errors=True)
            folder = self.path / PENDING if (self.path / INPUTS).exists() or self.finished else self.path
            write_text(folder / CONFIG, _toml(settings))
            write_json(folder / INPUTS, {"data": data_digest, "files": {CONFIG: file_digest(folder / CONFIG)}})

    def _is_unfinished(self, settings: Settings, data_digest: str) -> bool:
        with suppress(AcclimateError):
            same = self._inputs()["data"] == data_digest and read_toml(self.work / CONFIG) == _table(settings)
            return same and not self.finished
        return False

    def finish(self, write_results: Callable[[Path], dict[str, Any]], measuring_digest: str | None) -> None:
        """`write_results` fills a folder and returns the summary. Until then, an earlier run stays as it is."""
        pending, inputs = self.path / PENDING, self._inputs()
        summary = write_results(pending)
        files = inputs.get("files", {}) | {name: file_digest(pending / name) for name in (PREDICTIONS, REVIEW)}
        write_json(pending / INPUTS, {"data": inputs["data"], "measuring": measuring_digest, "files": files})
        write_json(pending / SUMMARY, summary)
        self._publish()

    def _publish(self) -> None:
        """Move the pending results into place. After an interruption, calling it again completes the move."""
        pending = self.path / PENDING
        if (pending / INPUTS).is_file():
            self._make_way()
            (pending / INPUTS).replace(self.path / INPUTS)
        results = [path for path in pending.rglob("[!.]*") if path.is_file() and path.name != CHECKPOINT]
        for path in sorted(results, key=lambda path: path.name == SUMMARY):
            place = self.path / path.relative_to(pending)
            place.parent.mkdir(parents=True, exist_ok=True)
            path.replace(place)
        shutil.rmtree(pending)

    def _make_way(self) -> None:
        """Keep what someone may have edited, and remove the earlier run's files that the new one may not replace."""
        written = {}
        with suppress(AcclimateError):
            written = read_json(self.path / INPUTS, "files")["files"]
        for name in EDITABLE:
            earlier, new = self.path / name, self.path / PENDING / name
            if earlier.exists() and new.exists() and file_digest(earlier) not in (written.get(name), file_digest(new)):
                set_aside(earlier)
        for link in filter(Path.is_symlink, (self.path / MODEL_FOLDER, self.path / COMPANIONS)):
            link.unlink()  # what it points at is not this run's
        companions = [
            path for name in (saved.CONFIG, saved.WEIGHTS) for path in self.path.glob(f"{COMPANIONS}/*/{name}")
        ]
        for path in (self.path / SUMMARY, self.path / CHECKPOINT, *companions):
            path.unlink(missing_ok=True)
        for folder in (*{path.parent for path in companions}, self.path / COMPANIONS):
            with suppress(OSError):
                folder.rmdir()


def _toml(settings: Settings) -> str:
    return tomli_w.dumps(_table(settings))


def _table(settings: Settings) -> dict[str, Any]:
    table = asdict(settings)
    return {**table, "options": {name: value for name, value in table["options"].items() if value is not None}}
