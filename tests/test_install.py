import os
import shutil
import subprocess
import sys
from pathlib import Path

import skmeth


def test_runs_where_nothing_can_be_written(tmp_path):
    """As in a container. Files stand where the caches' folders would be, which stops root too."""
    package = tmp_path / "skmeth"
    shutil.copytree(Path(skmeth.__file__).parent, package, ignore=shutil.ignore_patterns("__py*"))
    for init in list(package.rglob("__init__.py")):
        init.with_name("__pycache__").touch()
    (tmp_path / "home").touch()
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("NUMBA", "XDG", "PYTHONPATH"))}
    program = """
import numpy as np, skmeth
from skmeth._kernels.asm.dna import find_stretches
[getattr(skmeth, name) for name in skmeth.__all__]
print(skmeth.__file__, find_stretches(np.array([0.75]), 0.5, 0.5).unbalanced)
"""
    done = subprocess.run(
        [sys.executable, "-c", program],
        cwd=tmp_path,
        env=kept | {"HOME": str(tmp_path / "home")},
        capture_output=True,
        text=True,
    )
    assert done.stdout.split() == [str(package / "__init__.py"), "[0.75]"], done.stderr
