"""``ctlung predict``."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from ctlung.cli.analyze import report_failures
from ctlung.cli.study import ImageOptions, Input


def predict(
    model: Path,
    path: Input,
    /,
    *,
    output: Annotated[Path, Parameter(name=["--output", "-o"])],
    images: ImageOptions | None = None,
) -> int:
    """Apply a model that a study wrote, and write path, label and a probability for each class.

    Parameters
    ----------
    model
        A study's model.npz.
    path
        Scans with their marks, pictures, or a feature spreadsheet.
    output
        The .csv, .xlsx or .parquet file to write.
    """
    from ctlung.io.atomic import own_files, require_own
    from ctlung.io.tables.writing import check_spreadsheet_name, save_table
    from ctlung.studies.predict import predict

    check_spreadsheet_name(output)
    require_own(output.parent, [output.name])
    table = predict(model, path, **vars(images or ImageOptions()))
    with own_files(output.parent, [output.name]) as staging:
        save_table(table, staging / output.name)
    print(f"Wrote {len(table)} row(s) to {output}")
    rows = table.reindex(columns=["path", "region", "problem"], fill_value="").to_numpy().tolist()
    return report_failures([row for row in rows if row[-1]], output)
