"""Print the lowest versions that pyproject.toml allows, with the extras given as arguments."""

import sys
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
requirements = list(project["dependencies"])
for extra in sys.argv[1:]:
    requirements += project["optional-dependencies"][extra]
floors = dict(each.split(">=") for each in requirements)  # an extra's floor comes later, and wins
print(*(f"{name}=={version}" for name, version in floors.items()))
