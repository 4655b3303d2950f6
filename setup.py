"""Maps the top-level folders into the one package `hystfmu`. All else is in pyproject.toml.

Editors and type checkers cannot follow such a mapping, so the checkout has it as links too: `src/hystfmu` leads to
`runtime`, and `runtime` has a link to each other folder. Only an editable install uses them, and only where they exist.
"""

import sys
from pathlib import Path

from setuptools import find_namespace_packages, setup

INNER_FOLDERS = ("training", "export", "fmu", "models", "cli")
FOLDERS = {"hystfmu": "runtime"} | {f"hystfmu.{name}": name for name in INNER_FOLDERS}

packages = set(FOLDERS)
for package, folder in FOLDERS.items():
    packages |= {f"{package}.{inner}" for inner in find_namespace_packages(folder, exclude=["*__pycache__"])}

use_links = "editable_wheel" in sys.argv and Path("src/hystfmu").is_dir()
setup(packages=sorted(packages), package_dir={"": "src"} if use_links else FOLDERS)
