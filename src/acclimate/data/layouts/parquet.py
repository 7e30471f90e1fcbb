"""Parquet files in the Hugging Face layout, alone or as shards."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from acclimate.data.classes import Label, as_label
from acclimate.data.imageset import ImageSet, file_fingerprint, joined
from acclimate.data.tables import LABEL_COLUMNS, Table, find_column
from acclimate.errors import AcclimateError, some_of


def open_parquet(paths: Sequence[Path], labelled: bool) -> ImageSet:
    shards = [_open_shard(path, labelled) for path in paths]
    images = joined(shards)
    if all(images.names) and len(set(images.names)) == len(images):
        return images
    return replace(images, names=[f"{shard.origin}#{row}" for shard in shards for row in range(len(shard))])


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        raise AcclimateError(f"{path} is not a readable parquet file: {error}") from error


def holds_images(path: Path) -> bool:
    """Rather than only a table of their paths."""
    with _opened(path) as file:
        return any("binary" in str(each.type) or "bytes:" in str(each.type) for each in file.schema_arrow)


def table_of(path: Path) -> Table:
    with _opened(path) as file:
        columns, classes = file.read().to_pydict(), _class_names(file)
    return Table.of_columns(
        {name: map(classes[name].get, cells) if name in classes else cells for name, cells in columns.items()}
    )


def _open_shard(path: Path, labelled: bool) -> ImageSet:
    with _opened(path) as file:
        leaves = {file.schema.column(index).path for index in range(len(file.schema))}
        column = _image_column(file.schema_arrow, leaves, path)
        names = [""] * file.metadata.num_rows
        if f"{column}.path" in leaves:
            names = [name or "" for name in file.read([f"{column}.path"]).flatten()[0].to_pylist()]
        labels = _labels(file, path) if labelled else None

    def read(rows: Sequence[int]) -> Iterator[Any]:
        with _opened(path) as file:
            sizes = (file.metadata.row_group(group).num_rows for group in range(file.num_row_groups))
            bounds = list(accumulate(sizes, initial=0))
            for group, (first, last) in enumerate(pairwise(np.searchsorted(rows, bounds).tolist())):
                if first < last:
                    wanted = {row - bounds[group] for row in rows[first:last]}
                    batches = file.iter_batches(256, [group], [column], use_threads=False)
                    cells = (cell for batch in batches for cell in batch[0].to_pylist())
                    yield from (_content(cell, path) for row, cell in enumerate(cells) if row in wanted)

    return ImageSet(str(path), names, read, labels, lambda: file_fingerprint([path, *_files_named(path, column)]))


def _files_named(path: Path, column: str) -> Iterator[str]:
    """The images that the file does not hold itself."""
    with _opened(path) as file:
        leaves = [file.schema.column(index).path for index in range(len(file.schema))]
        leaf = leaves.index(f"{column}.bytes" if f"{column}.bytes" in leaves else column)
        for group in range(file.num_row_groups):
            facts = file.metadata.row_group(group).column(leaf).statistics
            if not (facts and facts.has_null_count and facts.null_count == 0 and facts.logical_type.type != "STRING"):
                cells = (cell for batch in file.iter_batches(256, [group], [column]) for cell in batch[0].to_pylist())
                yield from (each for each in (_content(cell, path) for cell in cells) if isinstance(each, str))


def _content(cell: Any, path: Path) -> bytes | str | None:
    """An image cell holds the encoded bytes or, failing that, the path of a file."""
    if not isinstance(cell, dict):
        return str(path.parent / cell) if isinstance(cell, str) else cell
    return cell["bytes"] or (str(path.parent / cell["path"]) if cell.get("path") else None)


def _image_column(schema: Any, leaves: set[str], path: Path) -> str:
    columns = [each.name for each in schema if f"{each.name}.bytes" in leaves or "binary" in str(each.type)]
    if len(columns) != 1 and "image" not in columns:
        raise AcclimateError(
            f"{path} needs one column of encoded images, or one named image. It has: {some_of(schema.names)}."
        )
    return "image" if "image" in columns else columns[0]


def _class_names(file: Any) -> dict[str, dict[int, Label | None]]:
    """For each of Hugging Face's label columns, the name of each number. It marks an unlabelled row with -1."""
    info = json.loads((file.schema_arrow.metadata or {}).get(b"huggingface", "{}")).get("info", {})
    return {
        column: dict(enumerate(map(as_label, feature["names"])))
        for column, feature in info.get("features", {}).items()
        if isinstance(feature, dict) and "names" in feature
    }


def _labels(file: Any, path: Path) -> list[Label | None] | None:
    schema, classes = file.schema_arrow, _class_names(file)
    named = list(classes)
    position = find_column(schema.names, LABEL_COLUMNS, path)
    if position is None and len(named) > 1:
        raise AcclimateError(f"{path} has several label columns ({some_of(named)}). Name one of them label.")
    if position is None and not named:
        return None
    column = named[0] if position is None else schema.names[position]
    values = file.read([column])[0].to_pylist()
    return list(map(classes[column].get if column in named else as_label, values))
