"""Results as plain text on stdout."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from acclimate.errors import printable, some_of
from acclimate.runtime.progress import duration

MOST_ROWS = 60


def say(text: str = "") -> None:
    print(printable(text), flush=True)


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    cells = [[printable(cell) for cell in row] for row in (header, *rows[:MOST_ROWS])]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for first, *rest in cells:
        say("  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]))
    if len(rows) > MOST_ROWS:
        say(f"... and {len(rows) - MOST_ROWS:,} more; --json lists them all")


def with_range(estimate: dict[str, float]) -> str:
    return f"{estimate['accuracy']:.0%} ({estimate['low']:.0%} to {estimate['high']:.0%})"


def run_summary(summary: dict[str, Any], folder: Path) -> None:
    from acclimate.assess.verdict import MEANINGS, next_steps

    counts = summary["counts"]
    say(f"Trained {summary['method']} on {summary['backbone']} in {duration(summary['seconds'])}.")
    say(
        f"Labelled {counts['target']:,} target images with {counts['classes']:,} classes; "
        f"{counts['unfamiliar']:,} unfamiliar, {counts['unreadable']:,} unreadable."
    )
    say(f"Classes: {some_of(summary['class_shares'], 12)}")
    if members := summary.get("members"):
        say("Votes: " + ", ".join(f"{name} {weight:.0%}" for name, weight in members.items()))
    if summary["remark"]:
        say(summary["remark"])
    say(f"Verdict: {summary['verdict']}. {MEANINGS[summary['verdict']]}")
    if summary["estimate_from"] == "evidence":
        say(f"Estimated accuracy: {with_range(summary['estimate'])}")
    if measured := summary["measured"]:
        say(f"Measured accuracy: {with_range(measured)}, on {measured['count']} random images")
    for step in next_steps(summary):
        say(f"Next: {step}")
    say(f"Run: {folder} (predictions.csv, report.html, review.csv, model/)")


def evaluation(result: dict[str, Any]) -> None:
    rows = [(name, f"{each['accuracy']:.1%}", f"{each['count']:,}") for name, each in result["per_class"].items()]
    table(("class", "accuracy", "count"), rows)
    say(f"\nAccuracy: {result['accuracy']:.2%} on {result['count']:,} images")
    say(f"Mean class accuracy: {result['mean_class_accuracy']:.2%}")
    if result["unknown_classes"]:
        say(f"Counted as wrong, because the model has no such class: {some_of(result['unknown_classes'])}")
    if result["unreadable"]:
        say(f"Unreadable, and not counted: {result['unreadable']:,}")


def inspection(found: dict[str, Any]) -> None:
    for domain in (name for name in ("source", "target") if name in found):
        facts = found[domain]
        sizes = ", ".join(f"{which} {width}x{height}" for which, (width, height) in facts["sizes"].items())
        say(f"{domain.capitalize()}: {facts['count']:,} images in {facts['origin']}; {sizes}")
        if facts["skipped"]:
            say(f"  Skipped {len(facts['skipped']):,} that are not images: {some_of(facts['skipped'])}")
        if unreadable := [f"{name} ({why})" for name, why in facts["unreadable"].items()]:
            say(f"  Unreadable, {len(unreadable):,}: {some_of(unreadable)}")
    say()
    table(("class", "images"), [(name, f"{count:,}") for name, count in found["classes"].items()])
    say()
    for kind, groups in found["identical"].items():
        examples = f": {some_of((some_of(group).replace(', ', ' = ') for group in groups), 3)}" if groups else ""
        say(f"Identical images {kind.replace('_', ' ')}: {len(groups):,}{examples}")
    say(f"Track: {found['track']}, with {found['backbone']} at {found['image_size']} px")
    say(f"Time: about {duration(found['seconds'])} at effort {found['effort']}")
