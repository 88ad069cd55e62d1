"""Every ```python block of the manual runs: a page's blocks in order, beside sample_dicom/ and data/."""

import re
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if BLOCK.search(page.read_text("utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch, request):
    text = page.read_text("utf-8")
    blocks = list(BLOCK.finditer(text))
    if any(re.search(r"""["']data["'/]""", block[1]) for block in blocks):
        (tmp_path / "data").symlink_to(request.getfixturevalue("data").resolve())
    if any(re.search(r"ctlung\.deep|study_deep", block[1]) for block in blocks):
        pytest.importorskip("timm", reason="needs the deep extra")
    shutil.copytree(ROOT / "sample_dicom", tmp_path / "sample_dicom")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "example"}
    for block in blocks:
        # Blank lines in front make a traceback point into the page.
        source = "\n" * text.count("\n", 0, block.start(1)) + block[1]
        exec(compile(source, page, "exec"), namespace)
