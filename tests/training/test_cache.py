import importlib
import sys
from dataclasses import replace

import pytest

from training import cache
from training.cache import code_digest
from training.run import MINIATURE, Run

STAGE = """
from toy.constants import FACTOR
from training.cache import cached

calls = []

@cached
def scaled(run, value):
    calls.append(value)
    return FACTOR * value
"""


@pytest.fixture
def data(tmp_path):
    for part in ("scans", "cubes", "crops", "lidc", "luna16", "chests", "tumours"):
        (tmp_path / "data" / part).mkdir(parents=True)
    return tmp_path / "data"


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Import a cached function as a new process would, with the given text for the module that it uses."""
    (tmp_path / "toy").mkdir()
    (tmp_path / "toy/__init__.py").touch()
    (tmp_path / "toy/stage.py").write_text(STAGE)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(cache, "code_digest", lambda module: code_digest(module, tmp_path))

    def forget():
        code_digest.cache_clear()
        cache._parsed.cache_clear()
        for name in ("toy", "toy.stage", "toy.constants"):
            sys.modules.pop(name, None)

    def imported(constants):
        forget()
        (tmp_path / "toy/constants.py").write_text(constants)
        importlib.invalidate_caches()
        return importlib.import_module("toy.stage")

    yield imported
    forget()


def test_a_result_is_made_once_for_each_argument(start, data):
    start("FACTOR = 2").scaled(Run.on(data), 5)
    stage = start("FACTOR = 2")
    assert [stage.scaled(Run.on(data), value) for value in (5, 6)] == [10, 12]
    assert stage.calls == [6]


def test_a_change_in_imported_code_makes_it_again_and_deletes_the_stale_one(start, data):
    assert start("FACTOR = 2").scaled(Run.on(data), 5) == 10
    assert start("FACTOR = 3").scaled(Run.on(data), 5) == 15
    assert len(list(data.glob("derived/**/*.joblib"))) == 1


def test_comments_and_docstrings_are_no_change(start, data):
    start("FACTOR = 2").scaled(Run.on(data), 5)
    stage = start('"""Numbers."""\n\nFACTOR = 2  # Twice.')
    assert stage.scaled(Run.on(data), 5) == 10
    assert stage.calls == []


def test_other_data_or_another_size_makes_it_again(start, data):
    stage = start("FACTOR = 2")
    stage.scaled(Run.on(data), 5)
    (data / "scans/new.dcm").write_bytes(b"added")
    stage.scaled(Run.on(data), 5)
    stage.scaled(replace(Run.on(data), size=MINIATURE), 5)
    assert stage.calls == [5, 5, 5]


def test_a_stage_depends_on_the_features_and_stages_that_it_uses_and_not_on_later_ones(monkeypatch):
    def digests_after_changing(changed):
        parsed = cache._parsed

        def edited(file):
            code, imported = parsed(file)
            return code + "edit" * file.as_posix().endswith(changed), imported

        with monkeypatch.context() as patch:
            patch.setattr(cache, "_parsed", edited)
            return {stage: code_digest.__wrapped__(f"training.models.{stage}") for stage in stages}

    stages = ("masses", "outline", "appearance")
    before = digests_after_changing("no file")
    for changed, stale in [
        ("segmentation/bulges.py", {"masses", "outline", "appearance"}),
        ("outline/shell.py", {"outline"}),
        ("detection/flooding.py", {"appearance"}),
    ]:
        after = digests_after_changing(changed)
        assert {stage for stage in stages if after[stage] != before[stage]} == stale


def test_a_corrected_list_of_lesions_is_other_data(data, tmp_path, monkeypatch):
    monkeypatch.setattr("training.run.LISTS", tmp_path)
    for name in ("chests.csv", "chest_lesions.csv"):
        (tmp_path / name).write_text("chest\n")
    before = Run.on(data).data_digest
    (tmp_path / "chest_lesions.csv").write_text("chest\nR01-001\n")
    assert Run.on(data).data_digest != before
