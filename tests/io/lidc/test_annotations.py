import zipfile

import numpy as np
import pytest
import SimpleITK
from skimage.measure import points_in_poly

from ctlung import InputError, load_mask, load_scan
from ctlung.io import AnnotatedNodule, Reading, load_annotations
from ctlung.io.marks.polygons import enclosed
from tests.io.series import save


def square(ds, low, high, inclusion="TRUE"):
    """An outline through every pixel of a square's edge."""
    side = range(low, high)
    ring = [*((low, n) for n in side), *((n, high) for n in side)]
    ring += [(low + high - x, low + high - y) for x, y in ring]
    points = "".join(
        f"<edgeMap><xCoord>{x}</xCoord><yCoord>{y}</yCoord></edgeMap>" for x, y in ring or [(low, low)]
    )
    return (
        f"<roi><imageZposition>{ds.ImagePositionPatient[2]}</imageZposition>"
        f"<inclusion>{inclusion}</inclusion>{points}</roi>"
    )


def reading(outlines, malignancy=""):
    rated = f"<characteristics><malignancy>{malignancy}</malignancy></characteristics>"
    return f"<unblindedReadNodule><noduleID>n</noduleID>{rated}{outlines}</unblindedReadNodule>"


def write_xml(path, ds, *readers, prolog=""):
    sessions = "".join(f"<readingSession>{marks}</readingSession>" for marks in readers)
    path.write_text(
        f'{prolog}<LidcReadMessage xmlns="http://www.nih.gov"><ResponseHeader><SeriesInstanceUid>'
        f"{ds.SeriesInstanceUID}</SeriesInstanceUid></ResponseHeader>{sessions}</LidcReadMessage>"
    )
    return path


@pytest.mark.parametrize("layout", ["head to foot", "prone"])
def test_outlines_holes_and_small_marks(phantom, tmp_path, layout):
    slices = phantom.slices(layout)
    ds = slices[4]
    save(slices, tmp_path)
    marks = reading(square(ds, 8, 10, "FALSE") + square(ds, 4, 14), 4) + reading(square(ds, 30, 30))
    write_xml(tmp_path / "1.xml", ds, marks)
    scan = load_scan(tmp_path)
    found = load_annotations(scan)
    drawn = np.zeros((40, 48), bool)
    drawn[5:14, 5:14], drawn[8:11, 8:11] = True, False
    (nodule,) = found.nodules
    assert sorted(scan.hu[nodule.readings[0].full_mask(scan)]) == sorted(ds.pixel_array[drawn] - 1024)
    at = tuple(np.rint(scan.to_index(found.small_nodules[0].center_mm)).astype(int))
    assert scan.hu[at] == ds.pixel_array[30, 30] - 1024


@pytest.mark.parametrize(
    ("ratings", "label"),
    [
        ((1, 2, 5), "benign"),
        ((3, 4, ""), "malignant"),
        ((2, 3, 5), "indeterminate"),
        (("",) * 3, "indeterminate"),
    ],
)
def test_grouping_consensus_and_label(phantom, tmp_path, ratings, label):
    slices = phantom.slices()
    save(slices, tmp_path)
    readers = [
        reading(square(slices[4], 4, high), rating) for high, rating in zip((8, 10, 12), ratings, strict=True)
    ]
    write_xml(tmp_path / "1.xml", slices[0], *readers, reading(square(slices[5], 4, 8)))
    nodule, other = load_annotations(load_scan(tmp_path)).nodules
    assert (nodule.readers, other.readers, nodule.label) == (3, 1, label)
    assert [nodule.consensus(level).sum() for level in (0, 0.5, 1)] == [49, 25, 9]
    assert nodule.center_mm == pytest.approx(phantom.world((4, 7, 7)))


def test_a_correction_wins_over_the_file_it_replaces(phantom, tmp_path):
    slices = phantom.slices()
    save(slices, tmp_path)
    write_xml(tmp_path / "1.xml", slices[0], reading(square(slices[4], 4, 8)))
    write_xml(tmp_path / "2-correction.xml", slices[0], "")
    assert load_annotations(load_scan(tmp_path)).nodules == ()


def test_polygons_are_filled_like_scikit_image():
    random = np.random.default_rng(0)
    for _ in range(50):
        points = random.integers(0, 30, (7, 2))
        pixels = np.argwhere(np.ones((30, 30)))
        left, right = (points_in_poly(pixels + np.array([1e-7, side]), points) for side in (-1e-4, 1e-4))
        clear = left == right
        clear[points @ (30, 1)] = False
        assert np.array_equal(enclosed(points, (30, 30)).ravel()[clear], left[clear])


def test_hostile_damaged_and_foreign_xml_is_refused(phantom, tmp_path):
    slices = phantom.slices()
    save(slices, tmp_path)
    scan, ds, path = load_scan(tmp_path), slices[0], tmp_path / "1.xml"
    with pytest.raises(InputError, match="no LIDC XML"):
        load_annotations(scan)
    for marks, prolog, message in [
        ("&a;", '<!DOCTYPE x [<!ENTITY a "aaaa">]>', "DTD"),
        ("&a;", '<!DOCTYPE x [<!ENTITY a SYSTEM "000.dcm">]>', "DTD"),
        ("<roi>", "", "not valid"),
        (" " * 2**24, "", "past the limit"),
        (reading(square(ds, 10**9, 10**9)), "", "outside any image"),
        (reading(square(ds, 38, 44)), "", "outside the images"),
    ]:
        with pytest.raises(InputError, match=message):
            load_annotations(scan, write_xml(path, ds, marks, prolog=prolog))
    with pytest.raises(InputError, match="annotates series"):
        load_annotations(scan, write_xml(path, phantom.slices()[0]))


def test_real_readings_equal_the_seg_objects(data, tmp_path):
    folder = data / "scans/LIDC-IDRI-0001"
    scan = load_scan(folder)
    found = load_annotations(scan)
    (nodule,) = found.nodules
    assert (found.readers, nodule.label, found.notes) == (4, "malignant", ())
    assert nodule.center_mm == pytest.approx((56.2, 86.3, -115.9), abs=0.5)
    assert list(nodule.readings[0].ratings.values()) == [5, 1, 6, 3, 3, 3, 4, 5, 5]
    assert found.non_nodules[0].center_mm == pytest.approx(scan.to_world((62, 216, 396)))
    for one in nodule.readings:
        (seg,) = folder.glob(f"*/*Segmentation*Annotation {one.name.replace('_', '')}-*")
        assert np.array_equal(load_mask(seg, scan), one.full_mask(scan))
    with pytest.raises(InputError, match="radiograph"):
        load_annotations(scan, next(folder.rglob("068.xml")))
    with zipfile.ZipFile(tmp_path / "xml.zip", "w") as packed:
        for path in folder.rglob("*.xml"):
            packed.write(path, path.name)
    assert load_annotations(scan, tmp_path).nodules[0].center_mm == nodule.center_mm


def test_luna16_files_take_annotations_but_converted_ones_do_not(phantom, tmp_path):
    slices = phantom.slices("prone")
    save(slices, tmp_path / "dicom")
    write_xml(
        tmp_path / "1.xml", slices[0], reading(square(slices[4], 4, 14)) + reading(square(slices[4], 99, 99))
    )
    expected = load_annotations(load_scan(tmp_path / "dicom"), tmp_path)
    assert "outside the images" in expected.notes[0]
    image = SimpleITK.ReadImage(SimpleITK.ImageSeriesReader.GetGDCMSeriesFileNames(str(tmp_path / "dicom")))
    luna, converted = (tmp_path / f"{slices[0].SeriesInstanceUID}{suffix}" for suffix in (".mhd", ".nii"))
    for path in (luna, converted):
        SimpleITK.WriteImage(image, str(path))
    found = load_annotations(load_scan(luna), tmp_path)
    assert found.nodules[0].center_mm == pytest.approx(expected.nodules[0].center_mm)
    with pytest.raises(InputError, match="DICOM series"):
        load_annotations(load_scan(converted), tmp_path)


@pytest.mark.parametrize(
    ("given", "calcification", "internal_structure", "margin"),
    [((1, 4, 4, 1), 4, 1, 2.5), ((2, 2, 3, 4), 2, 2, 2.5)],
)
def test_categories_get_a_value_that_a_reader_gave(given, calcification, internal_structure, margin):
    names = ("calcification", "internal_structure", "margin")
    readings = [Reading(1, "", dict.fromkeys(names, value), (), (), np.ones(1)) for value in given]
    ratings = AnnotatedNodule(tuple(readings), (), np.ones(1), (0, 0, 0), 1).ratings
    assert [ratings[name] for name in names] == [calcification, internal_structure, margin]
