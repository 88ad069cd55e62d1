"""Tell of the inputs that failed while the rest finished."""

import sys
from collections.abc import Sequence
from pathlib import Path

_MAX_SHOWN = 3


def report_failures(problems: Sequence[Sequence[str]], file: Path) -> int:
    """Print the first few failures, and return the exit status."""
    for path, item, reason in problems[:_MAX_SHOWN]:
        place = "" if path in reason else " ".join(filter(None, (path, item))) + ": "
        print(f"ctlung: {place}{reason}", file=sys.stderr)
    if problems:
        print(f"ctlung: {len(problems)} failure(s), all listed in {file}", file=sys.stderr)
    return 1 if problems else 0
