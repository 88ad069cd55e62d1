"""One split of the patients for every shipped model, so that out-of-fold outputs can be chained."""

import zlib

FOLDS = 5


def fold_of(patient_id: str) -> int:
    return zlib.crc32(patient_id.encode()) % FOLDS
