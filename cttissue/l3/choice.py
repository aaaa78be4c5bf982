"""Which slice is measured, which level it shows, and how far that can be trusted."""

from dataclasses import dataclass

from cttissue.classes import LEVELS, VERTEBRA_MM
from cttissue.errors import InputError
from cttissue.imaging.volume import Volume
from cttissue.l3.level import Spine

LOW_CONFIDENCE = 0.7
BODY_REACH_MM = 10
"""This far from its middle, a slice still lies well within the vertebral body."""
SHORTEST_COUNTABLE_MM = 70


@dataclass(frozen=True)
class Choice:
    """``slice`` is None where the level is not in the scan."""

    slice: int | None
    level: str | None
    confidence: float | None
    flags: frozenset[str] = frozenset()


def check_level(level: str) -> str:
    """The level's name in capitals, if it is one that can be found."""
    if str(level).upper() not in LEVELS:
        raise InputError(f"There is no level {level!r}. Choose one of {', '.join(LEVELS)}.")
    return level.upper()


def check_slice(volume: Volume, k: int) -> int:
    """Refuse a slice that is not in the scan, or holds no data."""
    if not 0 <= k < len(volume.hu) or k != int(k):
        raise InputError(f"There is no slice {k}. Choose one from 0, at the feet, to {len(volume.hu) - 1}.")
    if not _holds_data(volume, int(k)):
        raise InputError(f"Slice {k} holds no data: it lies in a gap of the scan. Choose another slice.")
    return int(k)


def found_slice(volume: Volume, spine: Spine, level: str, size: float) -> Choice:
    """The slice with data that is nearest to the middle of the level's vertebral body, and within it."""
    if not spine.slices:
        all_gaps = len(volume.info.gaps) == len(volume.hu)  # as when a coronal image is missing
        return Choice(None, level, None, frozenset({"level_in_gap"} if all_gaps else ()))
    if level not in spine.slices:
        return Choice(None, level, spine.confidence, frozenset(_count_flags(spine)))
    middle, slice_mm = spine.slices[level], volume.spacing_mm[0]
    reach = max(BODY_REACH_MM * size / slice_mm, 0.5)
    near = sorted((k for k in range(len(volume.hu)) if abs(k - middle) <= reach), key=lambda k: abs(k - middle))
    with_data = [k for k in near if _holds_data(volume, k)]
    flags = _count_flags(spine)
    if len(with_data) < len(near):
        flags.add("level_in_gap")
    if min(middle, len(volume.hu) - 1 - middle) < reach:
        flags.add("level_at_edge")
    return Choice(with_data[0] if with_data else None, level, spine.confidence, frozenset(flags))


def given_slice(volume: Volume, spine: Spine | None, level: str, size: float, k: int) -> Choice:
    """The user's slice. It is taken for their level unless the count is sure that it lies further than a neighbour.

    A count is wrong by one vertebra when it is wrong, and putting that right is what the choice of slice is for.
    """
    unverified = Choice(k, level, None, frozenset({"level_not_verified"}))
    if spine is None or len(volume.hu) * volume.spacing_mm[0] < SHORTEST_COUNTABLE_MM * size:
        return unverified
    if not spine.slices:
        return Choice(k, None, None, unverified.flags)
    nearest = min(spine.slices, key=lambda name: abs(spine.slices[name] - k))
    below = (spine.slices[nearest] - k) * volume.spacing_mm[0] / (VERTEBRA_MM * size)
    place = LEVELS.index(nearest) + below
    vertebrae_off = abs(place - LEVELS.index(level))
    if vertebrae_off <= 0.5:
        return Choice(k, level, None)
    if vertebrae_off <= 1.5 or spine.confidence < LOW_CONFIDENCE:
        return unverified
    return Choice(k, dict(enumerate(LEVELS)).get(round(place)), None, unverified.flags)


def _count_flags(spine: Spine) -> set[str]:
    seen = {"low_confidence": spine.confidence < LOW_CONFIDENCE, "counts_disagree": spine.counts_disagree}
    return {name for name, found in seen.items() if found}


def _holds_data(volume: Volume, k: int) -> bool:
    """Converters fill missing slices with one value."""
    return k not in volume.info.gaps and volume.hu[k].min() < volume.hu[k].max()
