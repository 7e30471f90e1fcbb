"""Progress and notes on stderr: live bars on a terminal, plain lines elsewhere."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from acclimate.errors import printable

SECONDS_BETWEEN_LINES = 10

Part = TypeVar("Part", bound=Sized)
_shown = ContextVar("shown", default=False)


@contextmanager
def shown(enabled: bool = True) -> Iterator[None]:
    token = _shown.set(enabled)
    try:
        yield
    finally:
        _shown.reset(token)


def write(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def note(text: str) -> None:
    if _shown.get():
        write(text)


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


@contextmanager
def bar(title: str, total: int, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Follow a piece of work. Yields a function to call with each further amount done."""
    if not _shown.get():
        yield lambda amount: None
    elif sys.stderr.isatty():
        yield from _live_bar(title, total, done)
    else:
        yield from _plain_lines(title, total, done)


def following(parts: Iterable[Part], title: str, total: int) -> Iterator[Part]:
    """Pass parts on, with a bar that advances by the length of each."""
    with bar(title, total) as advance:
        for part in parts:
            yield part
            advance(len(part))


def _live_bar(title: str, total: int, done: int) -> Iterator[Callable[[int], None]]:
    from rich import progress as rich
    from rich.console import Console

    columns = (
        rich.TextColumn("{task.description:<22}", markup=False),
        rich.BarColumn(),
        rich.MofNCompleteColumn(),
        rich.TimeRemainingColumn(compact=True, elapsed_when_finished=True),
    )
    console = Console(stderr=True)
    with rich.Progress(*columns, console=console, refresh_per_second=4, redirect_stdout=False) as live:
        task = live.add_task(title, total=total, completed=done)
        yield lambda amount: live.advance(task, amount)


def _plain_lines(title: str, total: int, done: int) -> Iterator[Callable[[int], None]]:
    start = last_line = time.monotonic()
    done_before = done

    def advance(amount: int) -> None:
        nonlocal done, last_line
        done += amount
        now = time.monotonic()
        if now - last_line >= SECONDS_BETWEEN_LINES and done_before < done < total:
            last_line = now
            left = (now - start) / (done - done_before) * (total - done)
            write(f"{title}: {done:,} of {total:,}, {duration(left)} left")

    yield advance
    write(f"{title}: {total:,} done in {duration(time.monotonic() - start)}")
