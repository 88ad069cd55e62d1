"""``ctlung review``."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from ctlung.cli.options import Scans

_MAX_PORT = 65535


def review(
    folder: Annotated[Path, Parameter(name="OUT")],
    /,
    *,
    scans: Scans = None,
    port: Annotated[int, Parameter(validator=validators.Number(gte=0, lte=_MAX_PORT))] = 0,
    browser: bool = True,
) -> int:
    """Open a result in the browser, to confirm, reject, redraw and add findings. Ctrl-C ends it.

    Parameters
    ----------
    folder
        The output of analyze, for one scan or a collection.
    port
        The port on this computer; by default any free one.
    browser
        Open the address in your browser, besides printing it.
    """
    import threading
    import webbrowser

    from ctlung.io.files import existing
    from ctlung.review.desk import Desk
    from ctlung.review.server import open_server

    desk = Desk(existing(folder), scans)
    try:
        if len(desk.entries) == 1:
            # What keeps the only scan from opening is better said here than in the page.
            desk.result(0)
        server, address = open_server(desk, port)
        print(f"Review at {address}\nEach decision is saved as you make it. Press Ctrl-C to end.", flush=True)
        if browser:
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        with suppress(KeyboardInterrupt):
            server.serve_forever()
    finally:
        desk.close()
    for error in desk.write_errors.values():
        print(
            f"ctlung: the decisions are saved, but the tables do not show them yet: {error}", file=sys.stderr
        )
    return 1 if desk.write_errors else 0
