"""The words that call a file or a folder a mask."""

import re

# With the plural, and with nnU-Net's endings for training and test sets, as in labelsTr.
_MASK_WORD = re.compile(r"(mask|segmentation|seg|label|roi|gtv)s?(tr|ts)?", re.IGNORECASE)


def is_mask_word(word: str) -> bool:
    """Whether a word says "mask" and nothing else, as ``segmentations`` and ``labelsTr`` do."""
    return _MASK_WORD.fullmatch(word) is not None


def hints_at_mask(name: str) -> bool:
    """Whether a mask word is anywhere in a name, as in ``lungmask`` or ``GTVp``.

    One is in ``thyroid`` too, so a hint counts only together with other evidence, such as the voxels.
    """
    return _MASK_WORD.search(name) is not None
