"""Templates, in which every value is escaped, and the part of the page that `evaluate` adds."""

import base64
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from acclimate.errors import AcclimateError
from acclimate.runtime.files import read_text, write_text

EVALUATION_START, EVALUATION_END = "<!--evaluation-->", "<!--/evaluation-->"
MOST_IN_MATRIX = 45
MOST_CONFUSIONS = 15


def render(template: str, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader("acclimate.report"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters["percent"] = lambda share, digits=0: f"{100 * share:.{digits}f}%"
    environment.filters["number"] = lambda count: f"{count:,}"
    return environment.get_template(template).render(**values)


def data_url(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def add_evaluation(page: Path, origin: str, result: dict[str, Any]) -> None:
    """Put a confusion matrix into a report, in place of any earlier one."""
    before, start, rest = read_text(page).partition(EVALUATION_START)
    if EVALUATION_END not in rest:
        raise AcclimateError(f"{page} is damaged, or is not Acclimate's.")
    confusion = result["confusion"]
    mistakes = [
        (count, true, guess) for true, row in confusion.items() for guess, count in row.items() if guess != true
    ]
    worst = set(sorted(confusion, key=lambda name: result["per_class"][name]["accuracy"])[:MOST_IN_MATRIX])
    rows = [name for name in confusion if name in worst]
    guessed = dict.fromkeys(guess for _, true, guess in sorted(mistakes, reverse=True) if true in worst)
    columns = list(dict.fromkeys([*rows, *guessed]))[: MOST_IN_MATRIX + 10]
    commonest = sorted(mistakes, reverse=True)[:MOST_CONFUSIONS]
    section = render("evaluation.html", origin=origin, result=result, rows=rows, columns=columns, mistakes=commonest)
    write_text(page, before + start + section + rest[rest.index(EVALUATION_END) :])
