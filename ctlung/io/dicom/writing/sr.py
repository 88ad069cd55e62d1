"""Write the measurements of a SEG's nodules as a DICOM structured report, by the template TID 1500."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import highdicom
import pydicom
from highdicom import sr
from pydicom.sr.coding import Code
from pydicom.uid import generate_uid

from ctlung import __version__
from ctlung.io.dicom.writing.seg import KINDS, LUNG, SIDES, Described

# Next after the SEG's.
_SERIES_NUMBER = 1001
_DECIMALS = 4
# DICOM leaves the schemes that begin with 99 to their makers.
_OWN_SCHEME = "99CTLUNG"
_MM, _MM3 = Code("mm", "UCUM", "millimeter"), Code("mm3", "UCUM", "cubic millimeter")
_TEXTURES = {
    "solid": Code("RID50151", "RADLEX", "solid pulmonary nodule"),
    "part-solid": Code("RID50152", "RADLEX", "part-solid pulmonary nodule"),
    "ground-glass": Code("RID50153", "RADLEX", "non-solid pulmonary nodule"),
}


class Measured(NamedTuple):
    """A segment with the cells of its row in ``nodules.csv``."""

    segment: Described
    volume_mm3: float
    long_axis_mm: float
    short_axis_mm: float
    mean_hu: float
    type: str
    status: str
    label: str
    malignancy: float


def build_sr(
    seg: pydicom.Dataset, images: Sequence[pydicom.Dataset], nodules: Sequence[Measured]
) -> pydicom.Dataset:
    """An unverified report on ``nodules``, which are the segments of ``seg`` in their order.

    References
    ----------
    DICOM PS3.16, TID 1500. Fedorov et al., Med Phys 2020, doi:10.1002/mp.14445.
    """
    device = sr.DeviceObserverIdentifyingAttributes(generate_uid(entropy_srcs=["ctlung"]), "ctlung")
    groups = [_group(seg, images[0], number, nodule) for number, nodule in enumerate(nodules, 1)]
    with warnings.catch_warnings(action="ignore"):
        report = sr.MeasurementReport(
            sr.ObservationContext(
                observer_device_context=sr.ObserverContext(sr.CodedConcept("121007", "DCM", "Device"), device)
            ),
            Code("25045-6", "LN", "CT unspecified body region"),
            groups or [_no_finding()],
        )
        return sr.Comprehensive3DSR(
            [*images, seg] if groups else list(images),
            report[0],
            series_instance_uid=generate_uid(),
            series_number=_SERIES_NUMBER,
            sop_instance_uid=generate_uid(),
            instance_number=1,
            manufacturer="ctlung",
            is_complete=True,
            series_description="ctlung measurements, for research only",
            specific_character_set="ISO_IR 192",
        )


def _own(name: str) -> Code:
    return Code(name.lower().replace(" ", "-"), _OWN_SCHEME, name)


def _no_finding() -> sr.MeasurementsAndQualitativeEvaluations:
    """The template needs one group."""
    return sr.MeasurementsAndQualitativeEvaluations(
        sr.TrackingIdentifier(identifier="No finding"),
        qualitative_evaluations=[sr.QualitativeEvaluation(_own("Status"), _own("no finding"))],
    )


def _group(
    seg: pydicom.Dataset, image: pydicom.Dataset, number: int, nodule: Measured
) -> sr.VolumetricROIMeasurementsAndQualitativeEvaluations:
    algorithm = sr.AlgorithmIdentification("ctlung", __version__)

    def measured(name: Code, value: float, unit: Code, **how: Code) -> highdicom.sr.Measurement:
        return sr.Measurement(name, round(float(value), _DECIMALS), unit, algorithm_id=algorithm, **how)  # type: ignore[arg-type]

    summed, mean = Code("126030", "DCM", "Sum of segmented voxel volumes"), Code("373098007", "SCT", "Mean")
    hounsfield = Code("[hnsf'U]", "UCUM", "Hounsfield unit")
    return sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
        sr.TrackingIdentifier(nodule.segment.tracking_uid, nodule.segment.name),
        referenced_segment=sr.ReferencedSegment(
            seg.SOPClassUID,
            seg.SOPInstanceUID,
            number,
            source_series=sr.SourceSeriesForSegmentation(image.SeriesInstanceUID),
        ),
        finding_type=KINDS["nodule"].type,
        finding_sites=[sr.FindingSite(LUNG, SIDES.get(nodule.segment.side))],
        measurements=[
            measured(Code("118565006", "SCT", "Volume"), nodule.volume_mm3, _MM3, method=summed),
            measured(Code("103339001", "SCT", "Long axis"), nodule.long_axis_mm, _MM),
            measured(Code("103340004", "SCT", "Short axis"), nodule.short_axis_mm, _MM),
            measured(
                Code("112031", "DCM", "Attenuation Coefficient"), nodule.mean_hu, hounsfield, derivation=mean
            ),
            measured(_own("Malignancy score"), nodule.malignancy, Code("1", "UCUM", "no units")),
        ],
        qualitative_evaluations=[
            sr.QualitativeEvaluation(
                Code("C41144", "NCIt", "Texture"), _TEXTURES.get(nodule.type, _own(nodule.type))
            ),
            sr.QualitativeEvaluation(_own("Status"), _own(nodule.status)),
            sr.QualitativeEvaluation(_own("Label"), _own(nodule.label)),
        ],
    )
