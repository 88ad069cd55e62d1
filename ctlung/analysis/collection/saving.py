"""The files of a collection's result."""

import shutil
from pathlib import Path
from typing import TYPE_CHECKING

from ctlung.analysis.collection.showing import page_of
from ctlung.analysis.collection.tables import SCANS, joined_rows, scan_rows
from ctlung.analysis.layout import FAILURES
from ctlung.analysis.saving import RESULT_FILES, write_table, write_text
from ctlung.analysis.tables import LUNA16, NODULES, workbook_layout
from ctlung.io.files import PathLike
from ctlung.io.ownership import own_files, require_own
from ctlung.io.tables.writing import write_rows

if TYPE_CHECKING:
    from ctlung.analysis.collection.result import CollectionAnalysis


def save_collection(result: "CollectionAnalysis", folder: PathLike) -> None:
    """Write the tables and the index, and each scan's files unless the analysis put them there already."""
    folder = Path(folder).expanduser()
    if folder.resolve() != result.store.folder.resolve():
        require_own(folder, RESULT_FILES)
        for job in result.done:
            files = result.store.files(job)
            with own_files(folder / job.folder, RESULT_FILES) as staging:
                for file in files:
                    shutil.copyfile(file, staging / file.name)
    # A run in which everything failed must not replace earlier tables by empty ones.
    with own_files(folder, RESULT_FILES if result.done else ["failures.csv"]) as staging:
        write_rows(staging / "failures.csv", FAILURES, result.problems)
        if result.done:
            _write_tables(result, staging)


def _write_tables(result: "CollectionAnalysis", folder: Path) -> None:
    write_table(folder / "nodules.csv", NODULES, joined_rows(result, "nodules"))
    write_table(folder / "features.xlsx", workbook_layout(result.settings), joined_rows(result, "nodules"))
    write_table(folder / "scans.csv", SCANS, scan_rows(result))
    if result.settings.luna16:
        write_table(folder / "luna16.csv", LUNA16, joined_rows(result, "luna16"))
    write_text(folder / "report.html", page_of(result))
