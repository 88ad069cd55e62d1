"""Series that look like CT, and formats that are not decoded."""

import subprocess
import sys

import pytest
from pydicom import uid
from pydicom.encaps import encapsulate

from ctlung import InputError, load_scan
from ctlung.io import find_scans
from tests.io.series import enhanced, item, renumbered, save

DERIVED = ["DERIVED", "SECONDARY", "AXIAL"]
NOT_SLICES = [
    ({"ImageType": ["DERIVED", "PRIMARY", "AXIAL", "CT_SOM5 MIP"]}, "projection"),
    ({"ImageType": ["DERIVED", "SECONDARY", "REFORMATTED", "MIN IP"]}, "projection"),
    ({"ImageType": DERIVED, "SeriesDescription": "Ax Lung_MinIP10"}, "projection"),
    ({"SeriesDescription": "MIP 8mm", "SliceThickness": 8}, "projection"),
    ({"VolumeBasedCalculationTechnique": "MAX_IP"}, "projection"),
    ({"RescaleType": "Z_EFF"}, "Z_EFF, not HU"),
    ({"RescaleType": "100ug/cm3"}, "not HU"),
    ({"ImageType": [*DERIVED, "MAT_SPECIFIC"], "RescaleType": "US"}, "not HU"),
    ({"ImageType": DERIVED, "SeriesDescription": "Iodine map"}, "not HU"),
]


@pytest.mark.parametrize(("changes", "kind"), NOT_SLICES)
def test_projections_and_maps_are_passed_over_by_name(phantom, tmp_path, changes, kind):
    save(renumbered(phantom.slices(), SeriesNumber=7, **changes), tmp_path / "derived")
    with pytest.raises(InputError, match=f"no CT to measure .20 x .*{kind}"):
        load_scan(tmp_path)
    save(phantom.slices(), tmp_path / "original")
    scan = load_scan(tmp_path)
    phantom.assert_is(scan)
    assert len(find_scans(tmp_path)) == 1
    assert scan.notes[0].startswith("Series 7 was passed over (20 x") and kind in scan.notes[0]


def test_an_enhanced_file_states_its_unit_for_each_frame(phantom, tmp_path):
    dataset = enhanced(phantom.slices())
    for group in dataset.PerFrameFunctionalGroupsSequence:
        group.PixelValueTransformationSequence = [
            item(RescaleSlope=1, RescaleIntercept=0, RescaleType="MGML")
        ]
    save([dataset], tmp_path)
    with pytest.raises(InputError, match="map in MGML"):
        load_scan(tmp_path)


@pytest.mark.parametrize(
    "changes",
    [
        {"RescaleType": "US"},
        {"RescaleType": "Hounsfield Unit"},
        {"ImageType": ["DERIVED", "SECONDARY", "REFORMATTED", "AVERAGE"]},
        {"ImageType": DERIVED, "SeriesDescription": "Hemipelvis to chest, iodine contrast"},
        {"SeriesDescription": "CTA with MIPs", "SliceThickness": 1},
    ],
)
def test_ordinary_ct_stays(phantom, tmp_path, changes):
    save(renumbered(phantom.slices(), **changes), tmp_path)
    assert load_scan(tmp_path).notes == ()


@pytest.mark.parametrize(
    "changes",
    [
        {"ImageType": [*DERIVED, "VMI"]},
        {"SeriesDescription": "MonoE 40keV"},
        {"SeriesDescription": "Thorax VNC"},
        {"MultienergyCTAcquisition": "YES"},
    ],
)
def test_spectral_reconstructions_get_a_note(phantom, tmp_path, changes):
    save(renumbered(phantom.slices(), **changes), tmp_path)
    phantom.assert_is(scan := load_scan(tmp_path))
    assert "spectral reconstruction" in scan.notes[0]


def test_ct_stored_as_secondary_capture_is_used_if_it_can_be_placed(phantom, tmp_path):
    slices = renumbered(phantom.slices(), SOPClassUID=uid.SecondaryCaptureImageStorage, ImageType=DERIVED)
    save(slices, tmp_path)
    phantom.assert_is(scan := load_scan(tmp_path))
    assert "secondary captures" in scan.notes[0]
    for dataset in slices:
        del dataset.ImagePositionPatient
    save(slices, tmp_path)
    assert "20 x secondary capture without" in find_scans(tmp_path)[0].problem


@pytest.mark.parametrize(
    ("syntax", "name"),
    [(uid.JPEGExtended12Bit, "12-bit JPEG"), (uid.HTJ2KLossless, "HTJ2K"), (uid.MPEG4HP41, "MPEG-4")],
)
def test_a_format_that_is_not_decoded_is_named(phantom, tmp_path, run_command, syntax, name):
    slices = renumbered(
        phantom.slices(), BitsStored=12, HighBit=11, PixelData=encapsulate([b"\xff\xd8\xff\xd9"])
    )
    save(slices, tmp_path, syntax=syntax)
    with pytest.raises(InputError, match=name) as refusal:
        load_scan(tmp_path)
    listed = run_command("info", tmp_path)[1]
    assert name in listed and "1 unusable" in listed and "cut off" not in listed + str(refusal.value)


def test_info_shows_tilt(phantom, tmp_path, run_command):
    save(phantom.tilted_slices(18), tmp_path)
    assert "tilted by 18.0 degrees" in run_command("info", tmp_path)[1]


def test_a_folder_named_dl_beside_the_script_does_no_harm(phantom, tmp_path):
    save(phantom.slices(), tmp_path / "dl")
    code = "import ctlung; print(len(ctlung.load_scan('dl').hu)); import dl"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).strip() == "20"
