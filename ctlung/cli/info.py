"""``ctlung info``."""

from pathlib import Path


def info(path: Path, /, *, all_files: bool = False) -> int:
    """List the series under a folder, and why any cannot be used.

    Only headers are read, so faults in the pixels show when a scan is loaded.

    Parameters
    ----------
    path
        A folder, a file or a ZIP archive.
    all_files
        Name every file that was passed over, instead of counting them.
    """
    from ctlung.io.listing import survey

    listing = survey(path)
    print(listing.describe(all_files))
    listing.require_scans()
    return 0
