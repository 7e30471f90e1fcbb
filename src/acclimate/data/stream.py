"""Decode an image set in parallel, in order, holding only a few chunks at a time."""

import os
import signal
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from itertools import islice
from multiprocessing import current_process

from joblib import cpu_count
from joblib.externals.loky import ProcessPoolExecutor

from acclimate.data.decode import DecodedChunk, Resize, decode_chunk
from acclimate.data.imageset import ImageSet
from acclimate.team import ALONE, Team

MAX_WORKERS = 16
# Small images spend their time in Python, where threads take turns, so a large set is worth the start-up of
# processes. Loky's need no `__main__` guard, and so work in notebooks and plain scripts on every platform.
PROCESSES_FROM = 8000


def decoded_chunks(images: ImageSet, resize: Resize, team: Team = ALONE) -> Iterator[DecodedChunk]:
    """This member's share of the chunks."""
    workers = min(max(1, cpu_count() // int(os.environ.get("LOCAL_WORLD_SIZE", 1))), MAX_WORKERS)
    chunk_size = 256 if resize.size <= 64 else 32
    rows = range(len(images))
    items = images.read(rows if team.size == 1 else [row for row in rows if row // chunk_size % team.size == team.rank])
    pending: deque[Future[DecodedChunk]] = deque()
    with _executor(workers, len(images)) as executor:
        while chunk := list(islice(items, chunk_size)):
            pending.append(executor.submit(decode_chunk, chunk, resize))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _executor(workers: int, count: int) -> Executor:
    if workers > 1 and count >= PROCESSES_FROM and not current_process().daemon:
        # Idle workers leave by themselves, so none is orphaned for long if the run is killed.
        return ProcessPoolExecutor(workers, timeout=10, initializer=_ignore_interrupts)
    return ThreadPoolExecutor(workers)


def _ignore_interrupts() -> None:
    """Ctrl-C reaches the whole process group; only the parent should answer it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
