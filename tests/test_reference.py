"""The reference and the methods pages keep up with the code."""

import ast
import inspect
import re
from pathlib import Path

import pytest

import skmeth

PACKAGE = Path(skmeth.__file__).parent
METHODS = Path(__file__).parents[1] / "docs/methods"
LAYERS = [
    {"plotting", "design", "qc", "metrics", "model_selection"},
    {"_estimators", "datasets"},
    {"io"},
    {"_assays"},
    {"_layout"},
    {"_blocks"},
    {"_genome", "_kernels"},
    {"_parameters", "_warnings", "_extras", "_lazy"},
]
NO_MODEL = {"numerics.py", "rows.py", "elementary.py", "loops.py", "ratio"}


def public(module):
    for name in module.__all__:
        member = getattr(module, name)
        yield from public(member) if inspect.ismodule(member) else [member]


def sections(member):
    return set(re.findall(r"^(\w+)\n-+$", inspect.getdoc(member) or "", re.MULTILINE))


def check_callable(member, name):
    signature = inspect.signature(member)
    documented = re.findall(r"^(\S.*?)(?: :.*)?$", inspect.getdoc(member) or "", re.MULTILINE)
    words = set(re.findall(r"\w+", " ".join(line for line in documented if "." not in line)))
    parameters = set(signature.parameters) - {"self"}
    assert parameters <= words, f"{name} does not document {parameters - words}"
    assert "Parameters" in sections(member) or not parameters, name
    if inspect.isfunction(member) and signature.return_annotation is not None:
        assert sections(member) & {"Returns", "Yields"}, name


@pytest.mark.parametrize("member", list(public(skmeth)), ids=lambda member: member.__name__)
def test_public_names_are_documented(member):
    check_callable(member, member.__name__)
    assert "Examples" in sections(member)
    if inspect.isclass(member):
        assert "References" in sections(member)
        for name, method in inspect.getmembers(member, inspect.isfunction):
            ours = method.__module__.startswith("skmeth") and not name.endswith("_request")
            if ours and not name.startswith("_"):
                check_callable(method, f"{member.__name__}.{name}")


def test_kernels_cite_equations_that_exist():
    text = "".join(page.read_text() for page in METHODS.glob("*.md"))
    equations = re.findall(r"\\tag\{(\w+)\}", text)
    assert len(set(equations)) == len(equations)
    for path in (PACKAGE / "_kernels").rglob("*.py"):
        source = path.read_text()
        assert set(re.findall(r"\(([A-Z]\d+)[-),]", source)) <= set(equations), path
        for node in ast.parse(source).body:
            is_kernel = isinstance(node, ast.FunctionDef) and not node.name.startswith("_")
            if is_kernel and not NO_MODEL & {path.name, node.name}:
                assert re.search(r"\([A-Z]\d+", ast.get_docstring(node) or ""), (path, node.name)


def test_imports_run_one_way():
    depth = {name: i for i, layer in enumerate(LAYERS) for name in layer}
    for path in PACKAGE.rglob("*.py"):
        home = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        if home != "__init__":
            imported = re.findall(r"^\s*from skmeth\.(\w+)", path.read_text(), re.MULTILINE)
            assert all(depth[name] >= depth[home] for name in imported), path
