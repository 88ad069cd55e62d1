import html
import json
import os
import re
import shutil
import subprocess

import pytest

from ctlung.nodules import describe_nodule
from ctlung.synthetic import make_chest

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --window-size=1200,900"
)
# Reports script errors, and what the probe returns once the page has loaded.
LISTENER = "<script>const errors = []; onerror = message => errors.push(message)</script>"
PROBE = """<script>onload = () => {
  const all = selector => [...document.querySelectorAll(selector)];
  const value = (() => { try { %s } catch (error) { errors.push(String(error)) } })();
  document.body.dataset.result = JSON.stringify({value, errors});
}</script>"""


@pytest.fixture(scope="session")
def chest():
    return make_chest()


@pytest.fixture(scope="session")
def nodules(chest):
    return [describe_nodule(chest.scan, chest.nodule_labels == label, chest.lungs, 0.9) for label in (1, 2)]


@pytest.fixture
def chromium(tmp_path):
    """Open a page in headless Chromium with one more flag, and return what it prints."""
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        pytest.skip("needs Chromium on PATH")
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []

    def run(page, flag):
        file = tmp_path / "page.html"
        file.write_text(page, encoding="utf-8")
        command = [program, *FLAGS.split(), *as_root, f"--user-data-dir={tmp_path / 'profile'}", flag]
        return subprocess.run([*command, file.as_uri()], capture_output=True, check=True, timeout=180).stdout

    return run


@pytest.fixture
def in_browser(chromium):
    """The value that a piece of JavaScript returns on a page. The page must raise no error."""

    def run(page, script):
        page = page.replace("</head>", LISTENER + PROBE % script + "</head>")
        dom = chromium(page, "--dump-dom").decode()
        result = json.loads(html.unescape(re.search(r'<body data-result="([^"]*)"', dom)[1]))
        assert result["errors"] == []
        return result["value"]

    return run
