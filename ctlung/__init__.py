"""Lungs, nodules, features and malignancy scores from chest CT. For research, not diagnosis."""

import lazy_loader

__version__ = "0.1.0"

# The names are listed in __init__.pyi and imported at first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
