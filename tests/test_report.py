import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from helpers import BRIEF, rows_of, save_image, shapes, write_folders
from PIL import Image

import acclimate

HOSTILE = ["<img src=x onerror=document.title=1>", "=HYPERLINK(1)", "$\\frac{ & {{7*7}}"]


@pytest.fixture(scope="module")
def hostile_run(tmp_path_factory):
    root = tmp_path_factory.mktemp("hostile")
    source = write_folders(root / "source", shapes(30)[0], HOSTILE * 10)
    for number, image in enumerate(shapes(12, shifted=True)[0]):
        save_image(root / "target" / f'"><script>alert({number}).png', image)
    acclimate.adapt(source, root / "target", output=root / "run", monitor=source, **BRIEF)
    return root


def test_the_page_is_self_contained_and_starts_with_the_verdict(trained_run, model):
    page = (trained_run / "report.html").read_text()
    assert all(url.startswith("data:image/") for url in re.findall(r'(?:src|href)="([^"]*)"', page))
    headings = re.findall(r"<h[12]>(.*?)<", page)
    assert headings[:3] == [model.summary["verdict"].capitalize(), "What to do next", "Source and target, side by side"]
    assert {"Class mix", "Least certain", "What adaptation changed", "Training"} <= set(headings)


def test_names_stay_text_in_the_page_the_figures_and_the_tables(hostile_run, cli):
    run = hostile_run / "run"
    assert cli("evaluate", run, hostile_run / "source").code == cli("figures", run).code == 0
    page = (run / "report.html").read_text()
    assert "<script" not in page and "<img src=x" not in page and "&lt;img src=x" in page and "{{7*7}}" in page
    cli("predict", run, hostile_run / "source", "-o", hostile_run / "all.csv")
    for table in (run / "review.csv", run / "predictions.csv", hostile_run / "all.csv"):
        assert not any(cell.startswith("=") for row in rows_of(table) for cell in row.values())


def test_evaluate_adds_one_confusion_matrix(run, data, cli):
    for labelled in (data.source, data.target):
        cli("evaluate", run, labelled)
    page = (run / "report.html").read_text()
    assert page.count("Confusion matrix") == 1 and f"images from {data.target.name}" in page
    assert str(data.target.parent) not in page


def test_a_thousand_classes_stay_usable(tmp_path, local_backbone, cli):
    images = np.random.default_rng(0).integers(256, size=(2000, 8, 8, 3), dtype=np.uint8)
    np.savez(tmp_path / "set.npz", images=images, labels=np.arange(2000) % 1000)
    acclimate.adapt(tmp_path / "set.npz", images // 2, output=tmp_path / "run", **{**BRIEF, "backbone": local_backbone})
    assert len(cli("evaluate", tmp_path / "run", tmp_path / "set.npz").out.splitlines()) < 100
    page = (tmp_path / "run/report.html").read_text()
    assert len(page) < 3_000_000 and page.count("<img") < 700


def test_figures(trained_run, tmp_path, cli):
    assert cli("figures", trained_run, "--baseline", trained_run, "-o", tmp_path).code == 0
    names = {"tsne-before", "tsne-after", "losses", "accuracy", "classes", "centres"}
    assert {path.stem for path in tmp_path.iterdir()} == names
    assert all(np.asarray(Image.open(path).convert("L")).std() > 5 for path in tmp_path.iterdir())


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
@pytest.mark.parametrize("width", [1200, 360])
def test_a_browser_draws_every_picture_without_sideways_scrolling(hostile_run, tmp_path, width):
    # A frame is the one way to get a viewport narrower than Chromium's smallest window.
    (tmp_path / "frame.html").write_text(
        f'<iframe src="{(hostile_run / "run/report.html").as_uri()}" width="{width}" height="800" onload="'
        "const page = this.contentDocument, root = page.documentElement;"
        "document.title = [root.scrollWidth <= root.clientWidth, page.images.length > 20,"
        '[...page.images].every(image => image.naturalWidth), page.title.startsWith(`Acclimate`)].join()"></iframe>'
    )
    flags = ["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking", "--disable-sync"]
    flags += ["--disable-component-update", "--allow-file-access-from-files", f"--user-data-dir={tmp_path / 'profile'}"]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)
    line = ["chromium", *flags, "--dump-dom", (tmp_path / "frame.html").as_uri()]
    assert "<title>true,true,true,true" in subprocess.run(line, capture_output=True, text=True, timeout=120).stdout
