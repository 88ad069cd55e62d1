"""The pretrained backbone, channel attention and dense head. The only code that imports torch."""

from typing import Any

import lazy_loader

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    if name in ("Backbone", "ChannelAttention", "DenseHead"):
        from ctlung.deep.requirements import require_torch

        require_torch()
    return _load(name)
