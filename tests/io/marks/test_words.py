import pytest
import SimpleITK

from ctlung import feature_table
from ctlung.inputs.marks.names import Names, is_named_as_mask, is_role_folder
from ctlung.io import find_scans
from tests.io.examples import two_labels, write

MASKS_OF_CASE_1 = [
    "case1_mask.nii.gz",
    "case1_lungmask.nii.gz",
    "lungseg_case1.nii.gz",
    "case1_GTVp_2.nii.gz",
    "case1_labelmap.nii.gz",
    "segmentations/case1.nii.gz",
    "labelsTr/case1.nii.gz",
]


def names_of(*paths):
    names = Names()
    for path in paths:
        names.add(path, path)
    return names


@pytest.mark.parametrize("name", MASKS_OF_CASE_1)
def test_a_name_that_lists_as_a_mask_also_pairs(phantom, scan, tmp_path, name):
    write(scan.to_sitk(), tmp_path / "case1.nii.gz")
    (tmp_path / name).parent.mkdir(exist_ok=True)
    # In 16 bits, only its name sets it apart from a scan.
    write(SimpleITK.Cast(scan.to_sitk(two_labels(scan, phantom)), SimpleITK.sitkInt16), tmp_path / name)
    assert [source.key for source in find_scans(tmp_path)] == ["case1.nii.gz"]
    assert names_of("case1.nii.gz", "case2.nii.gz").of_mask(name) == ["case1.nii.gz"]


def test_a_word_that_only_holds_a_mask_word_decides_nothing(phantom, scan, tmp_path):
    (tmp_path / "thyroid").mkdir()
    for name in ("thyroid/case1.nii.gz", "case2.nii.gz"):
        write(scan.to_sitk(), tmp_path / name)
    assert len(find_scans(tmp_path)) == 2
    assert not is_named_as_mask("thyroid/case1.png") and not is_role_folder("thyroid")
    names = names_of("thyroid/case1.nii.gz", "case1.nii.gz")
    assert names.of_mask("thyroid/case1_mask.nii.gz") == ["thyroid/case1.nii.gz"]
    assert names.of_mask("case1_steroid_mask.nii.gz") == []


def test_a_lone_scan_takes_its_masks_whatever_they_hint_at(phantom, scan, tmp_path):
    write(scan.to_sitk(), tmp_path / "case1.nii.gz")
    for name in ("case1_lungmask.nii.gz", "tumor.nii.gz"):
        write(scan.to_sitk(two_labels(scan, phantom) == 1), tmp_path / name)
    result = feature_table(tmp_path, sets="shape")
    assert result.table.region.tolist() == ["case1_lungmask.nii.gz", "tumor.nii.gz"]
