import base64
import io
import re
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from ctlung import Scan
from ctlung.nodules import describe_nodule
from ctlung.nodules.malignancy.assessment import Assessment
from ctlung.report.panels import close_up, projection
from ctlung.report.scan_page import scan_page
from ctlung.report.views import AXIAL, CORONAL, PLANES, SAGITTAL

MARKUP = '</title></script><img id="planted" src=x onerror="throw 1">{{ 7 * 7 }}'
ASSESSMENTS = [
    Assessment(0.87, "malignant", [("edge", 3.0, -0.5), ("size", 20.0, 2.0), ("idle", 1.0, 0.0)]),
    Assessment(0.12, "benign"),
]


@pytest.fixture(scope="module")
def page(chest, nodules):
    return scan_page(chest.scan, chest.lungs, nodules, ASSESSMENTS)


def block_in(shape, box):
    """A scan of air with one bright block, and that block as a nodule."""
    hu = np.full(shape, -1000, np.int16)
    hu[box] = 100
    scan = Scan(hu, (2.0, 1.0, 0.5), (10.0, -20.0, 30.0))
    return scan, describe_nodule(scan, hu > 0, score=0.5)


def bright_extent(panel, window):
    """Left, top, right and bottom, in mm, of what is bright in the frame that shows."""
    strip = np.asarray(Image.open(io.BytesIO(base64.b64decode(panel.images[window].split(",")[1]))))
    frame = np.split(strip, len(panel.frames))[panel.start]
    points = np.argwhere(frame > 128)[:, ::-1]
    return np.ravel([points.min(axis=0), points.max(axis=0) + 1] * np.divide(panel.size, frame.shape[::-1]))


@pytest.mark.parametrize(
    ("plane", "sides", "expected"),
    [
        (AXIAL, "RLAP", (50, 5, 55, 11)),
        (CORONAL, "RLHF", (50, 4, 55, 12)),
        (SAGITTAL, "APHF", (5, 4, 11, 12)),
    ],
)
def test_a_block_at_the_upper_left_front_shows_there(plane, sides, expected):
    scan, nodule = block_in((30, 60, 120), np.s_[24:28, 5:11, 100:110])
    panel = projection(scan, np.zeros(scan.hu.shape, np.uint8), [nodule], plane, "")
    assert panel.sides == sides
    assert bright_extent(panel, "any") == pytest.approx(expected, abs=2.1)
    assert panel.marks[0].center == pytest.approx(np.reshape(expected, (2, 2)).mean(axis=0))


@pytest.mark.parametrize("plane", PLANES)
@pytest.mark.parametrize(
    "box", [np.s_[12:15, 30:37, 40:60], np.s_[0:2, 55:60, 0:9]], ids=["inside", "corner"]
)
def test_the_outline_lies_on_the_nodule_in_the_middle_of_the_view(plane, box):
    panel = close_up(*block_in((30, 60, 120), box), plane, 48)
    (path,) = panel.frames[panel.start].outlines.values()
    points = np.array(re.findall(r"[\d.]+", path), float).reshape(-1, 2)
    extent = np.ravel([points.min(axis=0), points.max(axis=0)])
    assert extent == pytest.approx(bright_extent(panel, "lung"), abs=0.06)
    assert (extent[:2] + extent[2:]) / 2 == pytest.approx(np.add(panel.view[:2], panel.view[2] / 2), abs=0.06)


def test_a_mass_keeps_to_the_limit_of_frames():
    panel = close_up(*block_in((60, 120, 240), np.s_[5:55, 10:110, 20:220]), SAGITTAL, 48)
    assert 24 < len(panel.frames) <= 48


def test_the_page_needs_nothing_beside_it(page):
    assert {link[:5] for link in re.findall(r'(?:src|href)="([^"]*)"', page)} == {"data:", "#find"}
    assert "For research only" in page


def test_drivers_come_strongest_first(page):
    assert re.findall(r"<td>(size|edge|idle)</td>", page) == ["size", "edge"]


@pytest.mark.parametrize("box", [np.s_[:, :, :], np.s_[60:61, :, :]], ids=["volume", "one slice"])
def test_no_findings_is_said_in_words(chest, box):
    page = scan_page(chest.scan.crop(box), chest.lungs[box], [], [])
    assert "No candidate reached" in page
    assert "<b>Whole lungs</b>" in page


def test_stepping_moves_picture_outline_and_caption_together(page, in_browser):
    before, after, tissue = in_browser(
        page,
        """const panel = all("#finding-1 .panel")[1], slider = panel.querySelector("input");
        const image = panel.querySelector("image"), frames = [...panel.querySelectorAll(".frame")];
        const isShown = element => getComputedStyle(element).display !== "none";
        const state = () => [
          Math.round(-image.y.baseVal.value / image.height.baseVal.value * frames.length),
          frames.findIndex(isShown),
          parseFloat(panel.querySelector("output").textContent.slice(4))];
        const before = state();
        slider.valueAsNumber += 2;
        slider.dispatchEvent(new Event("input"));
        all("#tissue")[0].click();
        return [before, state(), [...panel.querySelectorAll("image")].map(isShown)];""",
    )
    assert before[0] == before[1]
    assert np.subtract(after, before) == pytest.approx([2, 2, 5], abs=0.11)
    assert tissue == [False, True]


def test_markup_in_dicom_fields_stays_text(chest, nodules, in_browser):
    scan = replace(chest.scan, patient_id=MARKUP, series_uid=MARKUP, notes=(MARKUP,))
    assessment = Assessment(0.5, "benign", [(MARKUP, 1.0, 1.0)])
    page = scan_page(scan, chest.lungs, nodules[:1], [assessment], {"Model": MARKUP})
    planted, title, text = in_browser(
        page, 'return [all("#planted").length, document.title, document.body.innerText]'
    )
    assert planted == 0
    assert title.startswith(MARKUP)
    assert text.count(MARKUP) == 5


def test_it_prints_on_two_pages(page, chromium, tmp_path):
    chromium(page, f"--print-to-pdf={tmp_path / 'report.pdf'}")
    assert len(re.findall(rb"/Type /Page\b", (tmp_path / "report.pdf").read_bytes())) == 2


def test_a_doubtful_finding_shows_no_red(chest, nodules, in_browser):
    findings = [nodules[0], replace(nodules[0], score=0.09)]
    title, sure, doubtful, dashes = in_browser(
        scan_page(chest.scan, chest.lungs, findings, [ASSESSMENTS[0]] * 2),
        """const isRed = color => {
          const [red, green, blue] = color.match(/\\d+/g) ?? [];
          return red > 1.5 * green && red > 1.5 * blue;
        };
        const styles = selector => all(selector).map(part => getComputedStyle(part));
        const colors = id => styles(`${id} *`).flatMap(it => [it.color, it.backgroundColor, it.stroke]);
        const card = id => [all(`${id} .label`)[0].textContent, colors(id).some(isRed)];
        const dashes = id => styles(`.mark[href="${id}"] circle`)[0].strokeDasharray !== "none";
        const ids = ["#finding-1", "#finding-2"];
        return [all("h1")[0].textContent, ...ids.map(card), ids.map(dashes)];""",
    )
    assert title.endswith("1 likely finding, and 1 doubtful")
    assert (sure, doubtful, dashes) == (["malignant", True], ["doubtful", False], [False, True])


def test_warnings_stand_above_the_pictures_as_text(chest, page):
    warned = scan_page(chest.scan, chest.lungs, [], [], warnings=["<b>Heavy</b> noise."])
    assert warned.index("&lt;b&gt;Heavy") < warned.index("<svg")
    assert "may be wrong" in warned and "may be wrong" not in page


def test_the_wheel_goes_as_the_arrows_do_and_a_trackpad_does_not_race(page, in_browser):
    script = """const panel = all(".finding .panel:has(input)")[0], slider = panel.querySelector("input");
    const start = slider.valueAsNumber;
    slider.focus();
    for (let step = 0; step < 10; step++) panel.dispatchEvent(new WheelEvent("wheel", {deltaY: -5}));
    return slider.valueAsNumber - start"""
    assert in_browser(page, script) == 1


def test_a_click_in_overlapping_circles_opens_the_nearest_finding(chest, nodules, in_browser):
    x, y, z = nodules[0].center_mm
    both = [nodules[0], replace(nodules[0], center_mm=(x + 6, y, z))]
    script = """const [under, over] = all(".picture")[0].querySelectorAll("circle");
    const {x, y, width, height} = under.getBoundingClientRect();
    const place = {clientX: x + width / 2, clientY: y + height / 2};
    over.dispatchEvent(new MouseEvent("click", {...place, bubbles: true, cancelable: true}));
    return location.hash"""
    assert in_browser(scan_page(chest.scan, chest.lungs, both, ASSESSMENTS), script) == "#finding-2"


def test_a_close_up_runs_10_mm_past_the_outline():
    scan, nodule = block_in((30, 60, 120), np.s_[14:16, 25:31, 50:60])
    assert len(close_up(scan, nodule, AXIAL, 48).frames) == 2 + 2 * 5


def test_a_name_stays_text_in_the_printed_pages_heading(chest, in_browser):
    page = scan_page(chest.scan, chest.lungs, [], [], name='"}</style>' + MARKUP)
    assert in_browser(
        page, 'return [all("#planted").length, all("style")[0].textContent.includes("@top-center")]'
    ) == [0, True]
