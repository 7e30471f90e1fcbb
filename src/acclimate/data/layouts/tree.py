"""Tell splits, batches and classes apart by the shape of a folder tree. Names are relative paths with slashes."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable

from acclimate.data.classes import Label, as_label, class_key, match_classes
from acclimate.data.layouts.purpose import Purpose
from acclimate.data.layouts.splits import SPLITS, split_in, words_of
from acclimate.errors import AcclimateError, some_of

WRAPPERS = ("images", "data")
SERIAL = re.compile(r"\D+\d.*|\d{4}.*")  # day1, patient_07, 2026-05


def top_of(name: str) -> str:
    """The first folder of a relative name, or nothing for a loose file."""
    return name.partition("/")[0] if "/" in name else ""


def _below_top(name: str) -> str:
    return name.partition("/")[2] or name


def split_tree(names: list[str], root_name: str, any_wrapper: bool) -> tuple[list[str | None], list[str]]:
    """Each name's split, and what is left of it without the folders of splits and wrappers."""
    names = _unwrapped(names, root_name, any_wrapper)
    rows_under = defaultdict(list)
    for row, name in enumerate(names):
        rows_under[top_of(name)].append(row)
    inside = {top: _unwrapped([_below_top(names[row]) for row in rows], top, False) for top, rows in rows_under.items()}
    subfolders = {top: set(map(top_of, each)) - {""} for top, each in inside.items() if top}
    splits: list[str | None] = [None] * len(names)
    if _are_splits(subfolders):
        for top in subfolders:
            for row, name in zip(rows_under[top], inside[top], strict=True):
                splits[row], names[row] = split_in(top) or top, name
    elif subfolders and all(each and {name.lower() for name in each} <= SPLITS.keys() for each in subfolders.values()):
        for top in subfolders:  # cat/train/1.jpg
            for row in rows_under[top]:
                rest = _below_top(names[row])
                splits[row], names[row] = split_in(top_of(rest)), f"{top}/{_below_top(rest)}"
    return splits, names


def _unwrapped(names: list[str], outer: str, any_wrapper: bool) -> list[str]:
    """Drop lone folders, such as images/, that stand above the classes."""
    while len(tops := {top_of(name) for name in names} - {""}) == 1:
        top = tops.pop()
        holds_folders = any(name.count("/") > 1 for name in names)
        repeats = top.lower() == outer.lower()
        is_split = repeats and split_in(top) and any(word not in SPLITS for word in words_of(top))
        if not (top.lower() in WRAPPERS or is_split or (holds_folders and (any_wrapper or repeats or split_in(top)))):
            break
        names = [_below_top(name) for name in names]
    return list(names)


def _are_splits(subfolders: dict[str, set[str]]) -> bool:
    """A class may be called train or test_tube, so a split's word in one name proves nothing."""
    worded = {top: split for top in subfolders if (split := split_in(top))}
    stems = Counter(tuple(word for word in words_of(top) if word not in SPLITS) for top in worded)
    # Nearly all differ only in that word: train_images and test_images.
    if len(set(worded.values())) > 1 and max(stems.values()) >= max(2, len(subfolders) - 1):
        return True
    # Or train holds class folders, and the others hold the same ones or none: train and holdout.
    classes = {class_key(name) for top in worded if worded[top] == "train" for name in subfolders[top]}
    others = [{class_key(name) for name in each} for top, each in subfolders.items() if worded.get(top) != "train"]
    alike = all(not each or 2 * len(each & classes) > len(each) for each in others)
    unworded = len(subfolders) - len(worded)
    mirrored = sum(bool(each) for top, each in subfolders.items() if top not in worded)
    return len(classes) > 1 and bool(others) and alike and (unworded <= 1 or (unworded == 2 and mirrored == 1))


def folder_labels(names: list[str], purpose: Purpose, origin: object) -> list[Label | None]:
    """The top folders, unless they are batches that each hold the class folders."""
    outer = [top_of(name) for name in names]
    inner = [top_of(_below_top(name)) if top else "" for top, name in zip(outer, names, strict=True)]
    level = purpose.class_folders
    if known := [name for name in set(purpose.classes) if name is not None]:
        matched = [int(match_classes(set(each), known).known.sum()) for each in (outer, inner)]
        level = level if matched[0] == matched[1] else "outer" if matched[0] > matched[1] else "inner"
    if level == "auto" and _repeat_across(outer, inner):
        tops, repeated = sorted(set(outer) - {""}), sorted(set(inner) - {""})
        if not all(map(SERIAL.fullmatch, repeated)) or _look_serial(tops):
            raise AcclimateError(
                f"In {origin}, each of {some_of(tops, 4)} holds the same folders ({some_of(repeated, 4)}), so either "
                "level could be the classes. If the outer ones are splits or batches, use --class-folders inner; "
                "if they are the classes, use --class-folders outer. In Python, the setting is class_folders."
            )
    return [as_label(name) for name in (inner if level == "inner" else outer)]


def _repeat_across(outer: Iterable[str], inner: list[str]) -> bool:
    homes = Counter(class_key(name) for _, name in set(zip(outer, inner, strict=True)) if name)
    shared = {name for name in set(inner) if name and homes[class_key(name)] > 1}
    return len(shared) > 1 and 2 * sum(name in shared for name in inner) > len(inner)


def _look_serial(names: list[str]) -> bool:
    return all(map(SERIAL.fullmatch, names)) or len({name[:3] for name in names}) == 1
