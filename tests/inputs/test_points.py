"""Points as other tools write them, and whose they are."""

import json

import pandas as pd
import pytest

import ctlung
from ctlung import InputError
from ctlung.inputs.options import MarkOptions
from ctlung.inputs.search import find_images
from tests.io.examples import write
from tests.io.series import made_up_patient, renumbered, save

PATIENT = made_up_patient()
COLUMNS = "# columns = id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID\n"


@pytest.fixture
def volumes(tmp_path):
    (tmp_path / "in").mkdir()
    for name in ("LNDb-0001", "LNDb-0002"):
        write(ctlung.Scan(PATIENT.hu, (2, 1, 1)).to_sitk(), tmp_path / "in" / f"{name}.mha")
    return tmp_path / "in"


@pytest.fixture
def placed(tmp_path):
    """{scan: its points' (name, position)} and the problems, for the text of a file."""

    def place(scans, text, name="points.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        found = find_images(scans, MarkOptions(points=tmp_path / name))
        return {image.path: [point[:2] for point in image.points] for image in found.images}, found.problems

    return place


def markups(system, *points, **more):
    return json.dumps(
        {"markups": [{"type": "Fiducial", "coordinateSystem": system, "controlPoints": points, **more}]}
    )


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("F.fcsv", f"# CoordinateSystem = 0\n{COLUMNS}n0,-1,-2,3,0,0,0,1,1,1,0,F-1,,\n"),
        ("F.fcsv", f"# Markups fiducial file version = 4.3\n{COLUMNS}n0,-1,-2,3,0,0,0,1,1,1,0,F-1,,\n"),
        (
            "F.csv",
            f"# Markups fiducial file\n# CoordinateSystem = RAS,,\n{COLUMNS}n0,-1,-2,3,0,0,0,1,1,1,0,F-1,,\n",
        ),
        (
            "F.fcsv",
            f"# CoordinateSystem = LPS\n{COLUMNS}1,1,2,3,0,0,0,1,1,1,0,F-1,,,2,0\n"
            "2,0,0,0,0,0,0,1,1,1,0,F-2,,,0,0\n",
        ),
        (
            "F.mrk.json",
            markups("RAS", {"label": "F-1", "position": [-1, -2, 3]}, {"positionStatus": "undefined"}),
        ),
        ("F.mrk.json", markups("LPS", {"label": "F-1", "position": [1e3, 2e3, 3e3]}, coordinateUnits="um")),
        ("F.csv", "label,r,a,s,defined,selected,visible,locked,description\nF-1,-1,-2,3,1,1,1,0,\n"),
        (
            "F.csv",
            "label,l,p,s,defined,selected,visible,locked,description\nF-1,1,2,3,1,1,1,0,\nF-2,0,0,0,0,1,1,0,\n",
        ),
        ("F.csv", "name,x,y,z,Coordinate system\nF-1,-1,-2,3,RAS\n"),
    ],
)
def test_slicers_points_arrive_in_dicom_coordinates(volumes, placed, name, text):
    assert placed(volumes / "LNDb-0001.mha", text, name) == ({"LNDb-0001.mha": [("F-1", (1, 2, 3))]}, [])


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("F.fcsv", f"# CoordinateSystem = IJK\n{COLUMNS}n0,1,2,3\n", "coordinates in 'IJK'"),
        ("F.fcsv", "x,y,z\n1,2,3\n", "not a point list"),
        ("F.mrk.json", markups("LPS", type="ROI"), "holds a ROI markup"),
        ("F.mrk.json", '{"markups": [', "not a point list"),
    ],
)
def test_markups_that_cannot_be_followed_are_refused(volumes, placed, name, text, message):
    with pytest.raises(InputError, match=message):
        placed(volumes / "LNDb-0001.mha", text, name)


def test_a_folder_of_markups_is_paired_by_name(volumes, tmp_path):
    (tmp_path / "points").mkdir()
    for case in (1, 2, 3):
        (tmp_path / f"points/LNDb-000{case}.mrk.json").write_text(markups("LPS", {"position": [case, 0, 0]}))
    found = find_images(volumes, MarkOptions(points=tmp_path / "points"))
    assert [image.points[0].position_mm[0] for image in found.images] == [1, 2]
    assert [problem.path for problem in found.problems] == ["LNDb-0003.mrk.json"]


@pytest.mark.parametrize(
    "text",
    [
        "LNDbID,RadID,FindingID,x,y,z\n1,1,1,1,1,1\n2,1,1,2,2,2\n",
        "Kennung,x,y,z\nLNDb-0001,1,1,1\nLNDb-0002,2,2,2\n",
        "patient_id,x,y,z\nLNDb-0001,1,1,1\nLNDb-0002,2,2,2\n",
    ],
)
def test_other_patients_points_are_not_measured_on_a_lone_scan(volumes, placed, text):
    points, problems = placed(volumes / "LNDb-0001.mha", text)
    assert points == {"LNDb-0001.mha": [("row 2", (1, 1, 1))]} and [each.item for each in problems] == [
        "row 3"
    ]
    assert placed(volumes, text)[0]["LNDb-0002.mha"] == [("row 3", (2, 2, 2))]


def test_a_column_that_may_tell_patients_apart_is_refused(volumes, placed):
    with pytest.raises(InputError, match="its column mrn may tell patients apart"):
        placed(volumes / "LNDb-0001.mha", "MRN,x,y,z\n4711,1,1,1\n4712,2,2,2\n")
    described = (
        "No,id,x,y,z,Diameter,slice,side,HU,weight\n1,1,1,1,1,8,40,left,5,0.5\n2,2,2,2,2,9,41,right,6,0.7\n"
    )
    assert len(placed(volumes / "LNDb-0001.mha", described)[0]["LNDb-0001.mha"]) == 2


def test_a_row_under_a_merged_cell_goes_to_nobody(volumes, placed):
    points, problems = placed(volumes / "LNDb-0001.mha", "patient,x,y,z\nLNDb-0001,1,1,1\nX,2,2,2\n,3,3,3\n")
    assert len(points["LNDb-0001.mha"]) == 1 and "names no scan, but others do" in problems[1].reason


def test_path_and_patient_must_agree(tmp_path, placed):
    for folder, patient in (("one", "A"), ("two", "B")):
        save(renumbered(PATIENT.slices(), PatientID=patient), tmp_path / "in" / folder)
    text = "path,patient_id,x,y,z\none,A,1,1,1\none,B,2,2,2\none,C,3,3,3\n/home/Jane Doe/gone,A,4,4,4\n"
    points, problems = placed(tmp_path / "in", text)
    assert points == {"one": [("row 2", (1, 1, 1))]}
    assert [each.reason.partition(". ")[0] for each in problems] == [
        "one, B name different scans",
        "one, C disagree: that scan's patient is A",
        "gone, A matches no scan",
    ]


def test_every_sheet_of_points_is_read(volumes, tmp_path):
    with pd.ExcelWriter(tmp_path / "points.xlsx") as book:
        for sheet, x in {"Reader 1": 1, "Reader 2": 2, "Reader 2 (copy)": 2}.items():
            pd.DataFrame({"x": [x], "y": 0, "z": 0}).to_excel(book, sheet_name=sheet, index=False)
    (image,) = find_images(volumes / "LNDb-0001.mha", MarkOptions(points=tmp_path / "points.xlsx")).images
    assert [point[:2] for point in image.points] == [("row 2", (1, 0, 0)), ("row 2 of Reader 2", (2, 0, 0))]
