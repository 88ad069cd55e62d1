"""Import python-gdcm whatever lies beside the user's script."""

import importlib
import sys

# GDCM looks for these modules of Python 2, and crashes on a user's folder or module of such a name.
_PYTHON_2_MODULES = ("dl", "DLFCN")


def import_gdcm() -> None:
    users_own = {name: sys.modules[name] for name in _PYTHON_2_MODULES if name in sys.modules}
    # An entry of None makes an import fail.
    sys.modules.update(dict.fromkeys(_PYTHON_2_MODULES))  # type: ignore[arg-type]
    try:
        importlib.import_module("gdcm")
    finally:
        for name in _PYTHON_2_MODULES:
            del sys.modules[name]
        sys.modules.update(users_own)
