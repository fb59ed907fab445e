"""The examples, and the code in the README and the manual."""

import inspect
import re
import runpy
import sys
from operator import attrgetter
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
import pytest

import skmeth

ROOT = Path(__file__).parents[1]
PAGES = [
    path
    for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if "```python" in path.read_text()
]
ARGUMENTS = {
    "reproduce_hu2013.py": ("hu2013.png", 1, 7),  # one repeat at one depth
    "reproduce_wu2011.py": ("wu2011.png", 300),
}
PRINTS = {
    "allelic_reads.py": r"(?s)\t10001\t[^\n]*\tother\t.*\t26001\t[^\n]*\tallele\t",
    "bams_to_asm.py": r"\nchr1\t\d+\t",
    "classify_samples.py": r": (9\d|100)%",
    "reproduce_hu2013.py": r"(?s)Figure 6.*Figure 7.*Figure 8.*\n7 +0\.\d",
    "reproduce_wu2011.py": r"(?s)Figure 2, empirical: correlation 0\.99.*Figure 8",
    "study_from_files.py": r"(?s)sample0 [^\n]*resembles.*\n[1-9]\d* regions differ",
    "tune_on_four_samples.py": r"Best: .*'allele_fraction': 0\.9,",
}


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


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """The folder that make_files.py writes, which the pages only read."""
    folder = tmp_path_factory.mktemp("files") / "demo"
    runpy.run_path(str(ROOT / "examples/make_files.py"))["make_files"](folder)
    return folder


@pytest.mark.parametrize("name", sorted(path.name for path in ROOT.glob("examples/*.py")))
def test_examples_find_what_was_simulated(run, name):
    assert re.search(PRINTS.get(name, r"\d"), run(name, *ARGUMENTS.get(name, ())))


@pytest.mark.parametrize(
    ("name", "folder", "expected"),
    [
        ("screen_asm.py", "wasp-h3k27ac", "10 samples"),
        ("quantify_bisulfite.py", "rrbs-encode-h1-k562", "K562-2"),
    ],
)
def test_examples_run_on_real_data(run, data, name, folder, expected):
    assert expected in run(name, *(data / folder).glob("*counts.tsv.gz"))


@pytest.mark.filterwarnings("ignore:.*(no tags|no size factor)")
def test_the_example_of_tags_runs_on_real_data(run, data):
    table = pd.read_table(*(data / "epirad-porites").glob("*counts.tsv.gz"))
    some = {*table["sample"].unique()[::6], "pa12-15"}  # the last is empty
    table[table["sample"].isin(some)].to_csv("tags.csv", index=False)
    assert "detection limit 10" in run("quantify_tags.py", "tags.csv")


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_the_code_in_a_page_runs(page, request):
    """Without the real data, a page runs as far as the first block that needs them."""
    names = {}
    for block in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL):
        for folder in re.findall(r'"(demo|rrbs-[\w-]+|errbs-[\w-]+|regions)/', block):
            if not Path(folder).exists():
                fixture = request.getfixturevalue
                Path(folder).symlink_to(
                    fixture("demo") if folder == "demo" else fixture("data") / folder
                )
        exec(compile(block, page.name, "exec"), names)
    assert len(names) > 1


@pytest.mark.parametrize("page", ["index.md", "other_tools.md"])
def test_the_calls_in_a_table_exist(page):
    call = r"`((?:io|qc|plotting|design)\.\w+|[A-Z]\w+(?=\(|`))(?:\(([^)]*)\))?"
    text = (ROOT / "docs" / page).read_text()
    rows = [line.split("|") for line in text.splitlines() if line.startswith("|")]
    calls = re.findall(call, " ".join(cell for row in rows for cell in row[2:]))
    assert len(calls) > 15
    for name, arguments in calls:
        parameters = inspect.signature(attrgetter(name)(skmeth)).parameters
        assert set(re.findall(r"(\w+)=", arguments)) <= set(parameters), name
