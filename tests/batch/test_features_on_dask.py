import pandas as pd

from ctlung import feature_table
from tests.analysis.test_feature_table import save_case


def test_dask_gives_the_same_table(tmp_path, run_command, dask_address):
    cases = tmp_path / "in"
    for name, radius_mm in (("0012", 4), ("b", 5), ("c", 6)):
        save_case(cases, name, radius_mm)
    assert run_command("features", cases, "-o", tmp_path / "dask.parquet", "--dask", dask_address)[0] == 0
    here = feature_table(cases, workers=1).table
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "dask.parquet"), here, check_dtype=False)
