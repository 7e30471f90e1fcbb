"""Each image's features on disk, by its content, in one SQLite file for each extractor."""

import sqlite3
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import numpy as np

from acclimate.runtime import cache

SCHEMA = """
PRAGMA auto_vacuum = FULL;
PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS features (image BLOB UNIQUE, checksum INTEGER, vector BLOB);
"""
FILE = "features.sqlite"
LOCK_SECONDS = 30
ROWS_BETWEEN_EVICTIONS = 2048


class FeatureCache:
    """It only ever saves work: if it is damaged, read-only or evicted meanwhile, the images are encoded again."""

    def __init__(self, extractor_key: str) -> None:
        self.extractor_key = extractor_key
        self.rows_until_eviction = 0

    def get(self, images: Sequence[bytes]) -> dict[bytes, np.ndarray]:
        found = {}
        with self._tolerating_faults(), self._transaction() as database:
            for image in images:
                for checksum, vector in database.execute(
                    "SELECT checksum, vector FROM features WHERE image = ?", [image]
                ):
                    if isinstance(vector, bytes) and zlib.crc32(image + vector) == checksum:
                        found[image] = np.frombuffer(vector, np.float32)
        return found

    def put(self, features: Mapping[bytes, np.ndarray]) -> None:
        vectors = {image: vector.astype(np.float32).tobytes() for image, vector in features.items()}
        rows = [(image, zlib.crc32(image + vector), vector) for image, vector in vectors.items()]
        with self._tolerating_faults(), self._transaction() as database:
            database.executemany("REPLACE INTO features VALUES (?, ?, ?)", rows)
            # One extractor's features alone may pass the bound, and then its oldest go. Pages are at least half full.
            most = cache.limit() // (2 * len(rows[0][2]))
            database.execute("DELETE FROM features WHERE rowid <= (SELECT max(rowid) FROM features) - ?", [most])
        self.rows_until_eviction -= len(rows)
        if self.rows_until_eviction < 0:
            self.rows_until_eviction = ROWS_BETWEEN_EVICTIONS
            cache.evict(keep=self._folder)

    @property
    def _folder(self) -> Path:
        return cache.folder() / "features" / self.extractor_key

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        path = cache.growing_entry("features", self.extractor_key) / FILE
        with closing(sqlite3.connect(path, LOCK_SECONDS)) as database:
            database.executescript(SCHEMA)
            with database:
                yield database

    @contextmanager
    def _tolerating_faults(self) -> Iterator[None]:
        with suppress(OSError):
            try:
                yield
            except sqlite3.Error as error:
                if getattr(error, "sqlite_errorname", "") not in ("SQLITE_BUSY", "SQLITE_FULL", "SQLITE_READONLY"):
                    (self._folder / FILE).unlink(missing_ok=True)
