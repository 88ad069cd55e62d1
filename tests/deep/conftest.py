import shutil

import pandas as pd
import pytest


@pytest.fixture(scope="session")
def torch():
    pytest.importorskip("timm", reason='needs the deep extra: pip install ".[deep]"')
    return pytest.importorskip("torch")


@pytest.fixture(scope="session")
def backbone(torch):
    from ctlung.deep import Backbone

    return Backbone()


@pytest.fixture(scope="session")
def histology(data, tmp_path_factory):
    """Two copies each of 12 real tiles a class, with their groups.csv."""
    folder = tmp_path_factory.mktemp("histology")
    listed = pd.read_csv(data / "histology/groups.csv")
    chosen = listed.drop_duplicates("group").groupby("label").head(12)["group"]
    listed = listed[listed["group"].isin(chosen)].groupby("group").head(2)
    for path in listed["path"]:
        (folder / path).parent.mkdir(exist_ok=True)
        shutil.copy(data / "histology" / path, folder / path)
    listed.to_csv(folder / "groups.csv", index=False)
    return folder
