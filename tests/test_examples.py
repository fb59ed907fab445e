"""The examples, and the code in the README and the manual."""

import re
import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [
    path
    for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if "```python" in path.read_text()
]


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT / "examples")
    yield
    plt.close("all")


@pytest.fixture
def run(monkeypatch, capsys):
    def script(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")
        return capsys.readouterr().out

    return script


@pytest.mark.parametrize("name", sorted(path.name for path in ROOT.glob("examples/*.py")))
def test_examples_run_without_arguments(run, name):
    printed = run(name)
    assert re.search(r"\d", printed)


@pytest.mark.filterwarnings("ignore:.*(no tags|no size factor)")
@pytest.mark.parametrize(
    ("name", "folder", "expected"),
    [
        ("screen_asm.py", "wasp-h3k27ac", "10 samples"),
        ("quantify_tags.py", "epirad-porites", "detection limit 10"),
        ("quantify_bisulfite.py", "rrbs-encode-h1-k562", "K562-2"),
    ],
)
def test_examples_run_on_real_data(run, data, name, folder, expected):
    assert expected in run(name, *(data / folder).glob("*counts.tsv.gz"))


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_the_code_in_a_page_runs(page, request, run):
    text, names = page.read_text(), {}
    for folder in set(re.findall(r'"(rrbs-[\w-]+|errbs-[\w-]+|regions(?=/))', text)):
        Path(folder).symlink_to(request.getfixturevalue("data") / folder)
    if '"demo' in text:
        run("make_files.py")
    for block in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(compile(block, page.name, "exec"), names)
    assert len(names) > 1
