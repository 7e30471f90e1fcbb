import json
import os
import pty
import shutil
import subprocess
import sys
from contextlib import suppress

import pytest
from helpers import DOCS, command, rows_of, save_image, shapes, write_folders, write_rows

from acclimate.runtime import progress


def test_help_imports_nothing_heavy():
    heavy = "{'torch', 'numpy', 'timm', 'sklearn', 'PIL'} & set(sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", f"import sys, acclimate.cli; print({heavy})"]) == b"set()\n"


@pytest.mark.parametrize(
    "name", ["demo", "adapt", "predict", "evaluate", "inspect", "export", "compare", "reproduce", "figures", "cache"]
)
def test_every_command_has_help(cli, name):
    result = cli(name, "--help")
    assert result.code == 0 and "Usage" in result.out and "<bool" not in result.out


def test_adapt_predict_and_evaluate_with_a_damaged_file(cli, data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    target = shutil.copytree(data.target, tmp_path / "target")
    (target / "bar/1.png").write_bytes(b"damaged")
    adapted = cli("adapt", data.source, "target", "--config", data.brief)
    assert adapted.code == 0 and "Verdict" in adapted.out and "Estimated accuracy" in adapted.out
    assert "target/bar/1.png" in adapted.err and "\x1b" not in adapted.err
    rows = rows_of(tmp_path / "run/predictions.csv")
    assert len(rows) == 121
    assert rows[1] == {"path": "target/bar/1.png", "label": "", "confidence": "", "unfamiliar": ""}

    predicted = cli("predict", "run", "target")
    assert [(row["path"], row["label"]) for row in rows_of(predicted.out)] == [
        (row["path"], row["label"]) for row in rows
    ]
    assert "target/bar/1.png" in predicted.err
    assert cli("predict", "run", "target/bar/0.png", "target/ring", "-o", "out.csv").out == ""
    assert len(rows_of(tmp_path / "out.csv")) == 41

    result = json.loads(cli("evaluate", "run", "target", "--json").out)
    assert result["accuracy"] == sum(row["label"] == row["path"].split("/")[1] for row in rows) / 120
    assert "Mean class accuracy" in cli("evaluate", "run", "target").out
    assert cli("adapt", data.source, "target", "--config", data.brief).code == 0
    assert (tmp_path / "run-2/summary.json").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("adapt SOURCE", "then an unlabelled target"),
        ("adapt SOURCE nowhere", "nowhere does not exist"),
        ("adapt SOURCE empty", "no images"),
        ("adapt SOURCE damaged", "could be read"),
        ("adapt damaged TARGET", "no labels"),
        ("adapt one TARGET", "only one class"),
        ("adapt SOURCE TARGET --method trypnet", "Did you mean 'tripnet'"),
        ("adapt SOURCE TARGET --backbone resnet19", "Unknown backbone"),
        ("adapt SOURCE TARGET --backbone empty", "config.json"),
        ("adapt SOURCE TARGET --effort hard", "quick, normal, best"),
        ("adapt SOURCE TARGET --device abacus", "Unknown device"),
        ("adapt SOURCE TARGET --device cuda:99", "not available"),
        ("adapt SOURCE TARGET --seed -1", "0 or more"),
        ("adapt SOURCE TARGET --config typo.toml", "Did you mean 'blur'"),
        ("adapt SOURCE TARGET --config broken.toml", "not valid TOML"),
        ("adapt SOURCE TARGET -o typo.toml", "is a file"),
        ("predict empty TARGET", "not a run"),
        ("predict RUN damaged", "could be read"),
        ("predict RUN TARGET -o typo.toml", "Not overwriting"),
        ("evaluate RUN damaged", "no labels"),
        ("reproduce tripnet-sign --data empty", "Did you mean"),
    ],
)
def test_an_error_names_its_cause_and_leaves_nothing(cli, data, trained_run, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    for name, text in {"typo.toml": "[augment]\nblurr = false", "broken.toml": "seed =", "damaged/a.png": ""}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    (tmp_path / "empty").mkdir()
    save_image(tmp_path / "one/cat/a.png")
    before = set(tmp_path.rglob("*"))
    places = {"SOURCE": data.source, "TARGET": data.target, "RUN": trained_run}
    result = cli(*(places.get(word, word) for word in arguments.split()))
    assert result.code == 1 and cause in result.err
    assert set(tmp_path.rglob("*")) == before


def test_inspect(cli, tmp_path):
    images, labels = shapes(30)
    source, target = write_folders(tmp_path / "source", images, labels), tmp_path / "target"
    save_image(source / "ring/twin.png", images[0])
    save_image(target / "copy.png", images[1])
    save_image(target / "wide.png", shapes(1, seed=9)[0][0].repeat(2, 1))
    (source / "bar/notes.txt").write_text("hello")
    (source / "bar/damaged.png").write_text("hello")
    found = json.loads(cli("inspect", source, target, "--json").out)
    assert found["classes"] == {"bar": 10, "cross": 10, "ring": 11}
    assert found["identical"] == {
        "across_classes": [[str(source / "bar/0.png"), str(source / "ring/twin.png")]],
        "across_domains": [[str(source / "cross/1.png"), str(target / "copy.png")]],
    }
    assert found["target"]["sizes"]["largest"] == [64, 32]
    assert found["backbone"] == "compact" and found["seconds"] > 0
    text = cli("inspect", source).out
    assert all(word in text for word in ("notes.txt", "damaged.png", "compact", "Time: about"))


def test_compare(cli, data):
    arguments = ["compare", data.source, data.target, "--methods", "source-only, dann", "--config", data.brief]
    lines = cli(*arguments, "--score", data.target).out.splitlines()
    assert [line.split()[0] for line in lines] == ["method", "source-only", "dann"]
    assert lines[0].split() == ["method", "seconds", "estimate", "accuracy"]
    assert "Unknown method" in cli(*arguments, "--methods", "dann,nope").err


@pytest.mark.long
def test_the_demo_gains_on_a_terminal_without_a_network(tmp_path):
    ours, theirs = pty.openpty()
    environment = {**os.environ, "HF_HUB_OFFLINE": "1", "TERM": "xterm"}
    with subprocess.Popen(
        command("demo"), stdout=subprocess.PIPE, stderr=theirs, cwd=tmp_path, env=environment
    ) as demo:
        os.close(theirs)
        screen = b""
        with suppress(OSError):  # how Linux says that the program has left the terminal
            while piece := os.read(ours, 65536):
                screen += piece
        lines = demo.stdout.read().decode().splitlines()
    before, after = (float(line.split()[-1].rstrip("%")) for line in lines[-2:])
    # One seed ranges from 85 to 97 with the hardware, so benchmarks/accuracy.py measures the mean of three.
    assert demo.returncode == 0 and after > max(80, before + 10)
    assert b"Adapting" in screen and b"\x1b[" in screen


def test_plain_progress_gives_the_time_left(capsys, monkeypatch):
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0)
    with progress.shown(), progress.bar("Work", 4) as advance:
        advance(1)
    assert capsys.readouterr().err.startswith("Work: 1 of 4, 0 s left\n")


def test_the_guide_s_commands_run(cli, data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, folder in (("labelled", data.source), ("unlabelled", data.target), ("new-photos", data.target)):
        (tmp_path / name).symlink_to(folder)
    for line in (line for line in (DOCS / "guide.md").read_text().splitlines() if line.startswith("acclimate ")):
        if "--labels" in line:
            write_rows(
                review := tmp_path / "run/review.csv",
                [row | {"label": row["path"].split("/")[1]} for row in rows_of(review)],
            )
        assert cli(*line.split()[1:], *["--config", data.brief] * (" adapt " in line)).code == 0, line
    assert json.loads((tmp_path / "run-2/summary.json").read_text())["measured"]["count"] == 50
    assert len(rows_of(tmp_path / "predictions.csv")) == 120 and (tmp_path / "model.onnx").exists()
