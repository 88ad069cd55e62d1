import pytest

from ctlung.inputs.marks.names import Names


@pytest.mark.parametrize(
    ("mask", "image"),
    [
        ("labelsTr/lung_1.nii.gz", "imagesTr/lung_1_0000.nii.gz"),
        ("p1/mask.nrrd", "p1/ct.nrrd"),
        ("p2/nodule 3.nrrd", "p2/ct.nrrd"),
        ("Case-10_seg_reader2.nii", "case10.nii"),
        ("case1_mask.nii", "case1.nii"),
        ("masks/LIDC-IDRI-0001.nii", "LIDC-IDRI-0001/study/series"),
        ("case1_2_mask.nii", None),
        ("p3/mask.nrrd", None),
    ],
)
def test_masks_are_paired_by_name(mask, image):
    names = Names()
    for path in ("imagesTr/lung_1_0000.nii.gz", "p1/ct.nrrd", "p2/ct.nrrd", "case1.nii", "case10.nii"):
        names.add(path, path)
    names.add("LIDC-IDRI-0001/study/series", "LIDC-IDRI-0001/study/series")
    assert names.of_mask(mask) == ([image] if image else [])
