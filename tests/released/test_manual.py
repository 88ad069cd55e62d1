"""Every Python block of the released manual runs. Those that today's manual still has run in tests/docs."""

import re
from pathlib import Path

import pytest

from tests.docs import test_examples
from tests.docs.test_examples import BLOCK, PAGES

MANUAL = Path(__file__).parent / "0.1.0/manual.txt"


def rewritten_pages():
    """Each released page's text up to its last block that is gone, which may need those before it."""
    today = {page.name: BLOCK.findall(page.read_text("utf-8")) for page in PAGES}
    for part in re.split(r"^PAGE ", MANUAL.read_text("utf-8"), flags=re.MULTILINE)[1:]:
        name, _, text = part.partition("\n")
        if gone := [block for block in BLOCK.finditer(text) if block[1] not in today.get(name, [])]:
            yield pytest.param(name, text[: gone[-1].end()], id=name)


@pytest.mark.parametrize(("name", "text"), list(rewritten_pages()))
def test_released_examples_run(name, text, tmp_path, monkeypatch, request):
    (tmp_path / name).write_text(text, "utf-8")
    test_examples.test_examples_run(tmp_path / name, tmp_path, monkeypatch, request)
