"""``ctlung predict``."""

from ctlung.cli.failures import report_failures
from ctlung.cli.options import Input, Loading, Marks, OutputTable, Workers, keywords_of


def predict(
    model: str,
    path: Input,
    /,
    *,
    output: OutputTable,
    marks: Marks | None = None,
    loading: Loading | None = None,
    workers: Workers = None,
) -> int:
    """Apply a model, and write path, label and a probability for each class.

    Parameters
    ----------
    model
        A study's model.npz, or a shipped model: best, iteo or modular.
    path
        Scans with their marks, pictures, or a feature spreadsheet.
    """
    from ctlung.io.ownership import own_files, require_own
    from ctlung.io.tables.writing import check_spreadsheet_name, save_table
    from ctlung.studies.predict import predict

    check_spreadsheet_name(output)
    require_own(output.parent, [output.name])
    table = predict(model, path, workers=workers, **keywords_of(marks, loading))
    with own_files(output.parent, [output.name]) as staging:
        save_table(table, staging / output.name)
    print(f"Wrote {len(table)} row(s) to {output}")
    rows = table.reindex(columns=["path", "region", "problem"], fill_value="")
    return report_failures(rows[rows["problem"] != ""].to_numpy().tolist(), output)
