"""Every `python` and `sh` block of the manual runs. The blocks of one page share a folder and their variables."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import ROOT, needs

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def text(page):
    return page.read_text(encoding="utf-8")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", text(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(text(page))], ids=lambda page: page.name)
@pytest.mark.slow
def test_blocks_run(page, tmp_path):
    program = ["import subprocess as _subprocess"]
    for language, block in BLOCK.findall(text(page)):
        if block.startswith("python3 -m venv"):  # .ci/run runs these very lines, in a fresh environment
            continue
        for simulator in re.findall(r"\b(omc|ngspice)\b", block):
            needs(simulator)
        if language == "sh":
            block = f"_subprocess.run([{needs('bash')!r}, '-euo', 'pipefail', '-c', {block!r}], check=True)"
        program.append(block)
    (tmp_path / "page.py").write_text("\n".join(program), encoding="utf-8")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", text(page))):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{target.name} has no heading for #{anchor}"
    assert page.name == "README.md" or f"(docs/{page.name})" in text(PAGES[0]), "the README's table lacks this page"


def test_each_dotted_name_works_after_a_bare_import():
    names = {name for page in PAGES for name in re.findall(r"`(hystfmu(?:\.\w+)+)", text(page))}
    program = ["import hystfmu", *sorted(name.removesuffix(".NAME") for name in names)]
    assert "hystfmu.fmu.spice.write_spice" in program
    subprocess.run([sys.executable, "-c", "\n".join(program)], check=True)
