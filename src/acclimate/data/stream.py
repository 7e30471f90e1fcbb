"""Decode an image set in parallel, in order, holding only a few chunks at a time."""

import os
import signal
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import islice
from multiprocessing import current_process
from typing import Any, TypeVar

from joblib import cpu_count
from joblib.externals.loky import ProcessPoolExecutor

from acclimate.data.decode import DecodedChunk, Resize, decode_chunk, extents_of
from acclimate.data.imageset import ImageSet
from acclimate.data.scale import FAINT, FEWEST_TO_TRIM, UNIT, Extent, Scale, scale_for, still_holds
from acclimate.errors import warn
from acclimate.runtime.distributed import SINGLE_PROCESS, ProcessGroup

MAX_WORKERS = 16
# Small images spend their time in Python, where threads take turns, so a large set is worth the start-up of
# processes. Loky's need no `__main__` guard, and so work in notebooks and plain scripts on every platform.
PROCESSES_FROM = 8000

T = TypeVar("T")


def decoded_chunks(
    images: ImageSet, resize: Resize, team: ProcessGroup = SINGLE_PROCESS, scale_from: int | None = None
) -> Iterator[DecodedChunk]:
    """This member's share of the chunks. The first image of more than eight bits starts a pass to find the scale.

    That pass reads the whole set, so that its order has no effect, or only `scale_from` images.
    """
    chunk_size = 256 if resize.size <= 64 else 32
    rows, reading = range(len(images)), images.reading
    items = images.read(
        rows if team.world_size == 1 else [row for row in rows if row // chunk_size % team.world_size == team.rank]
    )
    samples = [images.sample(scale_from), images] if scale_from else [images]
    with _executor(len(images)) as executor:
        chunks = _in_order(executor, lambda: partial(decode_chunk, resize=resize, reading=reading), items, chunk_size)
        for part, chunk in chunks:
            while lacking := [kind for kind, scale in chunk.scales.items() if scale is None]:
                if not reading.scales.keys() >= set(lacking):
                    # If no image of a kind can be read, any scale lets each of them report its own fault.
                    found = _scales_of(samples.pop(0), executor) if samples else dict.fromkeys(lacking, UNIT)
                    reading = replace(reading, scales={**found, **reading.scales})
                chunk = decode_chunk(part, resize, reading)
            yield chunk


def _in_order(
    executor: Executor, work: Callable[[], Callable[[list[Any]], T]], items: Iterator[Any], chunk_size: int
) -> Iterator[tuple[list[Any], T]]:
    """Each chunk of items with its result. `work` is asked anew for each chunk what to do with it."""
    pending: deque[tuple[list[Any], Future[T]]] = deque()
    ahead = 2 * _workers()
    while (part := list(islice(items, chunk_size))) or pending:
        if part:
            pending.append((part, executor.submit(work(), part)))
        if not part or len(pending) > ahead:
            done, result = pending.popleft()
            yield done, result.result()


def _scales_of(images: ImageSet, executor: Executor) -> dict[str, Scale]:
    reading, extents, scales = images.reading, defaultdict(list), {}
    items = images.read(range(len(images)))
    for _, found in _in_order(executor, lambda: partial(extents_of, reading=reading), items, 64):
        for kind, extent in found:
            extents[kind].append(extent)
    for kind, each in extents.items():
        extent, expected = Extent.of_set(each), reading.expected.get(kind)
        holds = expected and still_holds(expected, extent, kind)
        scales[kind] = expected if expected and holds else scale_for(extent, kind, reading.bit_depths)
        faint = len(each) >= FEWEST_TO_TRIM and extent.high - extent.low < scales[kind].span / FAINT
        if expected and (faint or not holds):
            warn(
                f"The values in {images.origin} run from {extent.low:g} to {extent.high:g}, and the model's from "
                f"{expected.black:g} to {expected.white:g}. They are read on {'its' if holds else 'their own'} scale."
            )
    return scales


def _workers() -> int:
    return min(max(1, cpu_count() // int(os.environ.get("LOCAL_WORLD_SIZE", 1))), MAX_WORKERS)


def _executor(count: int) -> Executor:
    workers = _workers()
    if workers > 1 and count >= PROCESSES_FROM and not current_process().daemon:
        # Idle workers leave by themselves, so none is orphaned for long if the run is killed.
        return ProcessPoolExecutor(workers, timeout=10, initializer=_ignore_interrupts)
    return ThreadPoolExecutor(workers)


def _ignore_interrupts() -> None:
    """Ctrl-C reaches the whole process group; only the parent should answer it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
