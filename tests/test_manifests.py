"""Lists and tables as people save them."""

import csv
import io
import tempfile
from pathlib import Path

import pytest
from helpers import save_image
from hypothesis import given
from hypothesis import strategies as st

from acclimate import AcclimateError
from acclimate.data.layouts import open_images
from acclimate.data.tables import as_text_cell, read_table

CLEAN = [("my pets/a b.png", "007"), ("my pets/c.png", "NA")]


def read(folder, name, text, role="source", files=CLEAN):
    for path, _ in files:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).touch()
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    images = open_images(folder / name, role)
    paths = [Path(path).relative_to(folder).as_posix() for path in images.names]
    return list(zip(paths, images.labels or [None] * len(paths), strict=True))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "path,label\nmy pets/a b.png,007\nmy pets/c.png,NA\n"),
        ("a.csv", "\ufeffPath;LABEL\r\nmy pets\\a b.png;007\r\n;\r\n\r\nmy pets\\c.png;NA\r\n"),
        ("a.csv", "My images, May\n\nClass , File Name,notes\n007, my pets/a b.png,x\nNA ,./my pets/c.png\n"),
        ("a.csv", "Images\npath,label\nmy pets/a b.png,007\npath,label\nmy pets/c.png,NA\n"),
        ("a.csv", 'sep=;\n"photo";"species"\n"my pets/a b.png";"007"\n"my pets/c.png";"NA"'),
        ("a.csv", ",path,label,\n0,my pets/a b.png,007,\n1,my pets/c.png,NA,\n"),
        ("a.csv", "my pets/a b.png,007\nmy pets/c.png,NA\n"),
        ("a.TSV", "image\tcategory\nmy pets/a b.png\t007\nmy pets/c.png\tNA\n"),
        ("a.txt", "my pets/a b.png 007\nmy pets/c.png NA\n"),
        ("a.txt", "\ufeffTraining list\r\n\r\nmy pets\\a b.png  007 0\r\n\r\nmy pets/c.png NA 3 \r\n"),
        ("a.txt", "path label\nmy pets/a b.png 007\nmy pets/c.png NA\n"),
        ("a.txt", "my pets/a b.png\t007\tx y\nmy pets/c.png\tNA\tz\n"),
        (
            "a.jsonl",
            '{"file_name": "my pets/a b.png", "label": "007"}\n\n{"label": "NA", "file_name": "my pets/c.png"}',
        ),
    ],
)
def test_every_spelling_gives_the_clean_result(tmp_path, name, text):
    assert read(tmp_path, name, text) == CLEAN


@pytest.mark.parametrize("text", ["my pets/a b.png\nmy pets/c.png\n", "path\nmy pets/a b.png\nmy pets/c.png"])
@pytest.mark.parametrize("name", ["a.txt", "a.csv"])
def test_a_list_without_labels_is_a_target_but_no_source(tmp_path, name, text):
    assert read(tmp_path, name, text, "target") == [(path, None) for path, _ in CLEAN]
    with pytest.raises(AcclimateError, match="no labels"):
        read(tmp_path, name, text)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.csv", "path,class,category\nmy pets/c.png,a,b\n", "class, category"),
        ("a.csv", "path,breed,colour\nmy pets/c.png,a,b\n", "breed, colour"),
        ("a.csv", "path,label\nmy pets/c.png,cat, tabby\n", "line 2"),
        ("a.csv", 'path,label\nmy pets/c.png,"cat\nmy pets/a b.png,dog\n', "quote"),
        ("a.csv", "path,label\nmy pets/c.png,a\n,b\n", "line 3"),
        ("a.csv", "path,label\nelsewhere/c.png,a\n", "relative"),
        ("a.csv", "path,label\nmy pets/c.png,café\n".encode("cp1252"), "UTF-8"),
        ("a.csv", "path,label\nmy pets/c.png,a\n".encode("utf-16"), "UTF-8"),
        ("a.txt", "my pets/c.png golden retriever\n", "'golden' or 'golden retriever'"),
        ("a.txt", "my pets/c.png 1\nnonsense\n", "line 2"),
        ("a.jsonl", '{"path": "my pets/c.png", "label": [1, 2]}', "one label"),
        ("a.jsonl", "{", "line 1"),
    ],
)
def test_an_ambiguous_file_names_the_cause(tmp_path, name, text, cause):
    with pytest.raises(AcclimateError, match=cause):
        read(tmp_path, name, text)


def test_a_no_break_space_makes_no_new_class(tmp_path):
    text = "path,label\nmy pets/a b.png,big cat\nmy pets/c.png,big\N{NO-BREAK SPACE}cat"
    assert {label for _, label in read(tmp_path, "a.csv", text)} == {"big cat"}


def test_a_listed_file_that_is_missing_keeps_its_row(tmp_path, model):
    save_image(tmp_path / "here.png")
    (tmp_path / "a.txt").write_text("gone.png\nhere.png\n")
    assert list(model.predict(tmp_path / "a.txt")) == [None, "bar"]


def words(alphabet):
    return st.text(alphabet, min_size=1, max_size=8).map(str.strip).filter(bool)


@given(
    entries=st.dictionaries(words("ab1 é,;'_"), words('xyN0 ß,;"|'), min_size=1, max_size=5),
    delimiter=st.sampled_from(",;\t"),
    header=st.sampled_from([("path", "label"), ("File_Name", "Class"), ("IMAGE", "category")]),
    top=st.sampled_from(["", "\ufeff", "\n", "A title\n\n", "\ufeffExported, at last; really\n"]),
    ending=st.sampled_from(["\n", "\r\n", "\n\n"]),
    swap=st.booleans(),
    slash=st.sampled_from("/\\"),
)
def test_any_table_reads_back(entries, delimiter, header, top, ending, swap, slash):
    files = [(f"d/{name}.png", label) for name, label in entries.items()]
    text = io.StringIO()
    rows = [header, *((path.replace("/", slash), label) for path, label in files)]
    csv.writer(text, delimiter=delimiter, lineterminator=ending).writerows(row[:: -1 if swap else 1] for row in rows)
    with tempfile.TemporaryDirectory() as folder:
        assert read(Path(folder), "a.csv", top + text.getvalue(), files=files) == files


@given(
    entries=st.dictionaries(words("ab1 é(_,"), words("xN07-"), min_size=1, max_size=5),
    gap=st.sampled_from([" ", "   ", "\t"]),
    further=st.sampled_from([[], ["0"], ["12", "0.5"]]),
    ending=st.sampled_from(["\n", "\r\n", " \n\n"]),
)
def test_any_list_reads_back(entries, gap, further, ending):
    files = [(f"d/{name}.JPG", label) for name, label in entries.items()]
    text = "".join(gap.join([*entry, *further]) + ending for entry in files)
    with tempfile.TemporaryDirectory() as folder:
        assert read(Path(folder), "a.txt", text, files=files) == files


@given(words("=+-@'1a(."))
def test_text_cells_are_no_formulas_and_read_back(text):
    cell = as_text_cell(text)
    assert cell[0] not in "=+-@" or len(cell) == 1 or set(cell[1:]) <= set("1.")
    assert read_table(f"path,label\na.png,{cell}\n", Path("a.csv")).rows[2][1] == text
