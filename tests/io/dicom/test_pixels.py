import contextlib
import os
import warnings
from pathlib import Path

import gdcm
import numpy as np
import pydicom
import pytest
from pydicom import uid
from scipy import ndimage

from ctlung import InputError, load_scan
from tests.io.series import LAYOUTS, save, set_pixels

CODECS = [
    "RLELossless",
    "JPEGLosslessProcess14_1",
    "JPEGLosslessProcess14",
    "JPEGLSLossless",
    "JPEG2000Lossless",
]


def compress(path, codec):
    reader, change, writer = gdcm.ImageReader(), gdcm.ImageChangeTransferSyntax(), gdcm.ImageWriter()
    reader.SetFileName(str(path))
    assert reader.Read()
    change.SetTransferSyntax(gdcm.TransferSyntax(getattr(gdcm.TransferSyntax, codec)))
    change.SetInput(reader.GetImage())
    assert change.Change()
    writer.SetFileName(str(path))
    writer.SetFile(reader.GetFile())
    writer.SetImage(change.GetOutput())
    assert writer.Write()


def stored_as(patient, **form):
    return [set_pixels(ds, image, **form) for ds, image in zip(patient.slices(), patient.hu, strict=True)]


FORMS = [
    {"dtype": "<u2"},
    {"dtype": "<u2", "bits": 12},
    {"dtype": "<i2", "intercept": 0},
    {"dtype": "<i2", "intercept": 1024, "bits": 12},
]


@pytest.mark.parametrize(
    "form", [*FORMS, {"dtype": "<u2", "intercept": -40000}, {"dtype": "<i4", "bits": 32}, {"slope": -1}]
)
def test_pixel_types(patient, tmp_path, form):
    save(stored_as(patient, **form), tmp_path)
    scan = load_scan(tmp_path)
    patient.assert_is(scan)
    assert scan.hu.dtype == np.int16


@pytest.mark.parametrize("form", FORMS[1::2])
@pytest.mark.parametrize("high_bit", [11, 15])
def test_bits_that_are_not_stored_are_ignored(patient, tmp_path, form, high_bit):
    slices = stored_as(patient, **form)
    for ds in slices:
        bits = np.frombuffer(ds.PixelData, "<u2") & 0xFFF
        ds.PixelData, ds.HighBit = (bits | 0x5000 if high_bit == 11 else bits << 4).tobytes(), high_bit
    save(slices, tmp_path)
    patient.assert_is(load_scan(tmp_path))


@pytest.mark.parametrize(("slope", "dtype"), [(1, np.int16), (0.3, np.float32)])
def test_rescale_by_slice(patient, tmp_path, slope, dtype):
    slices = patient.slices()
    for k, ds in enumerate(slices):
        set_pixels(ds, patient.hu[k], slope if k % 2 else 1, -1024 - 7 * k)
    save(slices, tmp_path)
    scan = load_scan(tmp_path)
    patient.assert_is(scan, tolerance=0.151)
    assert scan.hu.dtype == dtype


@pytest.mark.parametrize("syntax", [uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian])
def test_transfer_syntaxes(patient, tmp_path, syntax):
    slices = patient.slices()
    slices[2].private_block(0x0019, "big", create=True).add_new(
        1, "OB", np.random.default_rng(0).bytes(200_000)
    )
    save(slices, tmp_path, syntax=syntax)
    patient.assert_is(load_scan(tmp_path))


def test_big_endian_and_no_preamble(phantom, tmp_path):
    save(stored_as(phantom, dtype=">i2"), tmp_path / "big", syntax=uid.ExplicitVRBigEndian)
    phantom.assert_is(load_scan(tmp_path / "big"))
    (tmp_path / "bare").mkdir()
    for k, ds in enumerate(phantom.slices()):
        del ds.file_meta
        ds.save_as(tmp_path / "bare" / str(k), implicit_vr=True)
    phantom.assert_is(load_scan(tmp_path / "bare"))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("codec", CODECS)
def test_compressed(patient, tmp_path, codec, form):
    for path in save(stored_as(patient, **form)[:3], tmp_path):
        compress(path, codec)
    assert pydicom.dcmread(path).file_meta.TransferSyntaxUID.is_compressed
    assert np.array_equal(load_scan(tmp_path).hu, patient.hu[:3])


@pytest.mark.parametrize("codec", [None, "deflate", *CODECS])
@pytest.mark.parametrize("place", [0, 2])
def test_a_cut_off_slice_is_named_wherever_it_ends(patient, tmp_path, codec, place):
    syntax = uid.DeflatedExplicitVRLittleEndian if codec == "deflate" else None
    path = save(patient.slices()[:5], tmp_path, syntax=syntax)[place]
    if codec in CODECS:
        compress(path, codec)
    size = path.stat().st_size
    for length in (size - 20, *range(size * 3 // 4, 300, -331), 200, 140, 60, 0):
        os.truncate(path, length)
        with pytest.raises(InputError, match=path.name):
            load_scan(tmp_path, bridge_gaps=True)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("codec", CODECS)
def test_a_damaged_compressed_header_never_ends_the_process(phantom, tmp_path, codec):
    (path,) = save(phantom.slices()[:1], tmp_path)
    compress(path, codec)
    whole, refused = path.read_bytes(), 0
    start = whole.index(b"\xe0\x7f\x10\x00") + 12
    for at in range(start, start + 90):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :])
        try:
            load_scan(path)
        except InputError:
            refused += 1
    assert refused


@pytest.mark.parametrize(
    ("stored", "tag", "dtype"),
    [
        (-2000, -2000, "<i2"),
        (-1024, -2000, "<i2"),
        (-2000, None, "<i2"),
        (-2000, 1024, "<i2"),
        (-32768, None, "<i2"),
        (63536, None, "<u2"),
        (4095, 4095, "<u2"),
        (1024, 1024, "<u2"),
    ],
)
def test_padding_becomes_air_whatever_the_tag_says(patient, tmp_path, stored, tag, dtype):
    rows, columns = np.indices(patient.hu.shape[1:])
    outside = np.hypot(rows / rows.max() - 0.5, columns / columns.max() - 0.5) > 0.55
    hu = patient.hu.astype(int)
    hu[:, 20, 20] = 0
    hu[:, ndimage.binary_dilation(outside)] = -500
    slices = patient.slices()
    for ds, image in zip(slices, hu, strict=True):
        set_pixels(ds, np.where(outside, stored - 1024, image), dtype=dtype)
        ds.pop("PixelPaddingValue", None)
        if tag is not None:
            ds.add_new("PixelPaddingValue", "SS" if tag < 0 else "US", tag)
    save(slices, tmp_path)
    scan = load_scan(tmp_path)
    assert np.array_equal(scan.hu, np.where(outside, -1024, hu))
    assert "Padding" in scan.notes[0]


def test_missing_rescale_tags_are_refused_until_the_mapping_is_stated(data, tmp_path):
    paths = sorted((data / "scans/R_004").iterdir())
    slices = sorted(map(pydicom.dcmread, paths), key=lambda ds: ds.ImagePositionPatient[2])[30:33]
    save(slices, tmp_path / "whole")
    for ds in slices:
        del ds.RescaleSlope, ds.RescaleIntercept
    save(slices, tmp_path / "bare")
    with pytest.raises(InputError, match=r"not Hounsfield units.*rescale="):
        load_scan(tmp_path / "bare").require_hu()
    assert np.array_equal(
        load_scan(tmp_path / "bare", rescale=(1, -1024)).hu, load_scan(tmp_path / "whole").hu
    )


def test_pydicoms_own_files_load_as_it_decodes_them_or_are_refused():
    loaded = []
    for path in filter(Path.is_file, (Path(pydicom.__file__).parent / "data").rglob("*")):
        try:
            scan = load_scan(path)
        except InputError:
            continue
        with warnings.catch_warnings(action="ignore"):
            ds = pydicom.dcmread(path, force=True)
            expected = pydicom.pixels.apply_modality_lut(ds.pixel_array, ds)
        assert ds.Modality == "CT"
        assert np.array_equal(scan.hu[0].clip(-1024), expected.clip(-1024)), path
        loaded.append(path.name)
    assert "CT_small.dcm" in loaded


@pytest.mark.parametrize("seed", range(40))
def test_a_mistreated_series_gives_the_same_patient_or_input_error(phantom, tmp_path, seed):
    random = np.random.default_rng(seed)
    slices = phantom.slices(random.choice(list(LAYOUTS)))
    for ds in slices:
        set_pixels(ds, ds.pixel_array - 1024, random.choice([1, 0.5, -1]), -int(random.integers(3000)))
        ds.InstanceNumber = int(random.integers(99))
    order = [*random.permutation(len(slices)), *random.integers(len(slices), size=random.integers(3))]
    syntax = random.choice([uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
    paths = save([slices[k] for k in order], tmp_path, syntax=syntax)
    phantom.assert_is(load_scan(tmp_path))
    for path in random.choice(paths, 5):
        whole = path.read_bytes()
        start = int(random.integers(min(len(whole), random.choice([900, len(whole)]))))
        path.write_bytes(whole[:start] + (whole[start + 1 + seed % 9 :] if random.integers(2) else b""))
        with contextlib.suppress(InputError):
            phantom.assert_is(load_scan(tmp_path))
        # Changed bytes can be valid values, so all that must hold is that nothing else is raised.
        path.write_bytes(whole[:start] + random.bytes(3) + whole[start + 3 :])
        with contextlib.suppress(InputError):
            load_scan(tmp_path)
        path.write_bytes(whole)
