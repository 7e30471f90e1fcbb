"""Run one of the papers' experiments from its recipe, over several seeds."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from acclimate.data.imageset import ImageSet
from acclimate.errors import AcclimateError
from acclimate.papers.data_sets import open_named
from acclimate.runtime import progress
from acclimate.settings import read_toml, unknown

RECIPES = Path(__file__).parent / "recipes"


def recipe_names() -> list[str]:
    return sorted(path.stem for path in RECIPES.glob("*.toml") if not path.stem.startswith("_"))


def merged(*tables: dict[str, Any]) -> dict[str, Any]:
    """Later tables win, key by key at every depth."""
    result: dict[str, Any] = {}
    for key, value in (item for table in tables for item in table.items()):
        result[key] = merged(result.get(key, {}), value) if isinstance(value, dict) else value
    return result


@dataclass(frozen=True)
class Recipe:
    name: str
    table: dict[str, Any]

    @classmethod
    def named(cls, name: str) -> "Recipe":
        """A recipe that comes with Acclimate, or a TOML file like one."""
        path = Path(name) if name.endswith(".toml") else RECIPES / f"{name}.toml"
        if path.parent == RECIPES and name not in recipe_names():
            raise unknown("recipe", name, recipe_names())
        table = read_toml(path)
        if "paper" in table:
            table = merged(read_toml(RECIPES / f"_{table['paper']}.toml"), table)
        if missing := [key for key in ("title", "source", "target", "score", "rows") if key not in table]:
            raise AcclimateError(f"{path} is not a recipe: it has no {missing[0]}.")
        return cls(path.stem, table)

    def share(self, effort: str) -> float:
        """How much of the full length an effort runs."""
        return self.table.get("efforts", {}).get(effort, 1.0)

    def settings(self, row: str, effort: str) -> dict[str, Any]:
        if row not in self.table["rows"]:
            raise unknown("row", row, self.table["rows"])
        variants = self.table.get("variants", {})
        variant = variants.get(row, {"method": row})
        layers = [self.table.get("settings", {}), *(self.table[name] for name in variant.get("with", [])), variant]
        settings = merged(*layers)
        options = settings.get("options", {})
        shortened = {
            key: round(options[key] * self.share(effort)) for key in self.table.get("shorten", []) if key in options
        }
        return {key: value for key, value in merged(settings, {"options": shortened}).items() if key != "with"}

    def images(self, role: str, data: Path) -> ImageSet:
        name, _, split = self.table[role].partition("/")
        images = open_named(name, split, data)
        dropped = self.table.get("without_classes", [])
        return images.subset([row for row, label in enumerate(images.labels or ()) if label not in dropped])


def reproduce(
    recipe: Recipe, data: Path, folder: Path, effort: str, seeds: int, rows: Sequence[str] = (), **overrides: Any
) -> Iterator[dict[str, Any]]:
    """Yield each row's result. Every seed is a run of its own, which is continued or reused if it is there."""
    from acclimate.api import adapt

    plans = {row: recipe.settings(row, effort) for row in rows or recipe.table["rows"]}
    source, target, scored = (recipe.images(role, data) for role in ("source", "target", "score"))
    for row, settings in plans.items():
        summaries = []
        for seed in range(seeds):
            progress.note(f"{recipe.name}: {row}, seed {seed}")
            # The upper bound alone learns from the target's labels.
            labelled = target if row == "target-only" else source
            run = folder / recipe.name / effort / row / f"seed-{seed}"
            model = adapt(
                labelled, target, output=run, resume=True, config=settings, monitor=scored, seed=seed, **overrides
            )
            summaries.append(model.summary)
        scores = [100 * each["monitor"]["delivered"][recipe.table.get("metric", "accuracy")] for each in summaries]
        yield {
            "row": row,
            "scores": scores,
            "mean": statistics.mean(scores),
            "spread": statistics.stdev(scores) if seeds > 1 else None,
            "published": recipe.table.get("published", {}).get(row),
            "seconds": statistics.mean(each["seconds"] for each in summaries),
        }
