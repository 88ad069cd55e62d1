"""Where the bundled sample series is."""

from pathlib import Path


def sample_path() -> Path:
    """The folder of the bundled DICOM series, which is ``make_chest().scan``.

    Returns
    -------
    Path
        A folder that `ctlung.load_scan` and the commands read.
    """
    package = Path(__file__).parent.parent
    # A wheel holds it inside the package, a checkout beside it.
    in_wheel = package / "sample_dicom"
    return in_wheel if in_wheel.is_dir() else package.parent / "sample_dicom"
