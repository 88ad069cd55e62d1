"""The command line: ``python -m training.data DEST``."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from ctlung.errors import InputError
from training.data.prepare import PARTS, TRAINING_PARTS, prepare


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="python -m training.data",
        description="Build the folder that CTLUNG_DATA names from its public sources (see docs/data.md).",
    )
    parser.add_argument("dest", metavar="DEST", type=Path, help="the folder to build or to complete")
    parser.add_argument(
        "--parts",
        metavar="PART",
        nargs="+",
        choices=[*PARTS, "all"],
        default=TRAINING_PARTS,
        help=f"any of {', '.join(PARTS)}, or all (default: {', '.join(TRAINING_PARTS)})",
    )
    parser.add_argument(
        "--clone",
        metavar="PATH",
        nargs="+",
        action="extend",
        type=Path,
        default=[],
        help="local clones of source repositories, read in place of a download",
    )
    parser.add_argument("--lidc", metavar="FOLDER", type=Path, help="further LIDC-IDRI scans from TCIA")
    options = parser.parse_args(arguments)
    parts = list(PARTS) if "all" in options.parts else options.parts
    try:
        prepare(options.dest, parts, options.clone, options.lidc)
    except (InputError, OSError) as error:
        sys.exit(f"Error: {error}")
    print(f"The data is ready. Set CTLUNG_DATA={options.dest.resolve()}")


if __name__ == "__main__":
    main()
