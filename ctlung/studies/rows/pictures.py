"""Look at every picture before it is measured: whether it can be read, is in colour, and has copies."""

import hashlib
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ctlung._threads import map_threads, parts_of, thread_count
from ctlung.batch.progress import counting
from ctlung.errors import InputError
from ctlung.imaging.copies import THUMBNAIL_PIXELS, Fingerprints, copy_pairs, fingerprints_of
from ctlung.inputs.groups import linked
from ctlung.inputs.regions import MarkedImage
from ctlung.inputs.search import FoundImages
from ctlung.io.pictures import load_thumbnail

_PICTURES_AT_ONCE = 64
# A picture is in colour if a pixel's channels differ by more, on average, than JPEG or an arrow explains.
_MIN_COLOR_SPREAD = 8


class _Look(NamedTuple):
    thumbnail: np.ndarray
    is_color: bool


@dataclass(frozen=True, eq=False)
class Pictures:
    """``found`` has only the pictures that can be read, and the others among its problems."""

    found: FoundImages
    are_color: dict[str, bool]
    prints: list[Fingerprints]
    digests: list[str]


def look_at(found: FoundImages) -> Pictures:
    """Read a thumbnail of each picture."""
    readable, problems, are_color, prints, digests = [], list(found.problems), {}, [], []
    with counting("Checking", len(found.images)) as step:
        for part in parts_of(len(found.images), _PICTURES_AT_ONCE * thread_count()):
            thumbnails = []
            for image, look in zip(found.images[part], map_threads(_look, found.images[part]), strict=True):
                step()
                if isinstance(look, InputError):
                    problems.append(image.problem("", str(look)))
                    continue
                readable.append(image)
                thumbnails.append(look.thumbnail)
                are_color[image.path] = look.is_color
            digests += [hashlib.sha256(thumbnail.tobytes()).hexdigest() for thumbnail in thumbnails]
            batches = [np.array(thumbnails[each]) for each in parts_of(len(thumbnails), _PICTURES_AT_ONCE)]
            prints += map_threads(fingerprints_of, batches)
    if not readable:
        raise InputError(
            problems[0].reason if problems else f"{found.root}: has no marked picture. Give --masks."
        )
    return Pictures(replace(found, images=readable, problems=problems), are_color, prints, digests)


def _look(image: MarkedImage) -> _Look | InputError:
    try:
        thumbnail = load_thumbnail(str(image.source), THUMBNAIL_PIXELS)
    except InputError as error:
        return error
    # A sample of the pixels is enough to tell colour from grey.
    spread = np.ptp(thumbnail[::4, ::4], axis=2).mean()
    return _Look(thumbnail @ np.full(thumbnail.shape[2], 1, np.float32), bool(spread > _MIN_COLOR_SPREAD))


def contents_of(collections: list[Pictures]) -> list[dict[str, str]]:
    """For each collection, a name for each path's content. Copies share it, also across collections."""
    batches = [batch for each in collections for batch in each.prints]
    digests = [digest for each in collections for digest in each.digests]
    # Of equal pictures only the first is compared, so that they do not crowd out an altered copy.
    _, firsts, inverse = np.unique(digests, return_index=True, return_inverse=True)
    prints = Fingerprints(*(np.concatenate(arrays)[firsts] for arrays in zip(*batches, strict=True)))
    contents = iter(linked(copy_pairs(prints), len(firsts))[inverse].astype(str).tolist())
    return [{image.path: next(contents) for image in each.found.images} for each in collections]
