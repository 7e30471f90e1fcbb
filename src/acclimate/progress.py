"""Progress and notes on stderr: live bars on a terminal, plain lines elsewhere."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

SECONDS_BETWEEN_LINES = 10

_shown = ContextVar("shown", default=False)


@contextmanager
def shown(enabled: bool = True) -> Iterator[None]:
    token = _shown.set(enabled)
    try:
        yield
    finally:
        _shown.reset(token)


def printable(text: object) -> str:
    """Spell out control characters, so that a file name cannot steer the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in str(text))


def warn(text: str) -> None:
    """Say something that must not be missed, even when progress is hidden."""
    print(printable(text), file=sys.stderr, flush=True)


@cache
def warn_once(text: str) -> None:
    warn(text)


def note(text: str) -> None:
    if _shown.get():
        warn(text)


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
            warn(f"{title}: {done:,} of {total:,}, {duration(left)} left")

    yield advance
    warn(f"{title}: {total:,} done in {duration(time.monotonic() - start)}")
