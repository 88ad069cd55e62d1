"""What decides a scan's results, once it is loaded."""

from dataclasses import dataclass

from ctlung.errors import InputError
from ctlung.nodules.detection.detector import check_min_score
from ctlung.nodules.malignancy.scoring import MalignancyModel, ModelChoice, load_malignancy_model
from ctlung.scan import Scan


@dataclass(frozen=True, init=False)
class AnalysisSettings:
    """How an `Analysis` was made, which its report and workbook state, and which files it saves.

    Parameters
    ----------
    model : optional
        The malignancy model, as in `predict_malignancy`.
    min_score : float, optional
        The least detection score. None if nothing was detected, or it is not known.
    seg, luna16 : bool
        Also save the nodules as DICOM SEG, or in LUNA16's CSV form.
    """

    model: MalignancyModel
    min_score: float | None
    seg: bool
    luna16: bool

    def __init__(
        self,
        model: ModelChoice = None,
        min_score: float | None = None,
        seg: bool = False,
        luna16: bool = False,
    ) -> None:
        check_min_score(min_score)
        # The way to set the fields of a frozen dataclass.
        object.__setattr__(self, "model", load_malignancy_model(model))
        object.__setattr__(self, "min_score", min_score)
        object.__setattr__(self, "seg", seg)
        object.__setattr__(self, "luna16", luna16)

    @property
    def stated(self) -> dict[str, object]:
        """What the report and the workbook say of these settings, by heading."""
        stated: dict[str, object] = {
            "Malignancy model": self.model.name,
            "Malignant from": f"{self.model.threshold:.3g}",
        }
        if self.min_score is not None:
            stated["Least detection score"] = self.min_score
        return stated


def require_savable(scan: Scan, settings: AnalysisSettings, path: str) -> None:
    """Raise `InputError` if the scan cannot give the files that the settings ask for."""
    if settings.seg and not (scan.source and scan.source.files):
        raise InputError(f"{path or 'The scan'}: is not DICOM, so no SEG can refer to it. Leave out --seg.")
