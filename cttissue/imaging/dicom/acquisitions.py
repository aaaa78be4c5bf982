"""Telling apart the passes of the scanner that one series may hold, and dropping images that were sent twice."""

import hashlib
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from cttissue.imaging.dicom.frames import Frame, PixelReader
from cttissue.imaging.dicom.headers import number

SAME_PLACE_MM = 0.04
PAUSE_SECONDS = 5

Stack = dict[int, Frame]
"""Frames by the rank of their place along the normal."""


@dataclass(frozen=True)
class Acquisition:
    """Parallel images, one at each place, in order along their normal."""

    frames: list[Frame]
    mixed: bool
    """It may hold images of several passes, since nothing in the headers tells them apart."""


def split_acquisitions(frames: list[Frame]) -> list[Acquisition]:
    """Split parallel images of one series, earliest pass first.

    Scanners also count a new acquisition at every table step, so those that do not overlap are joined again.
    """
    ranks = _ranks(frames)
    groups: dict[tuple, list[Frame]] = defaultdict(list)
    for frame, burst in zip(frames, _bursts(frames), strict=True):
        numbers = (number(frame.data, keyword) or 0 for keyword in ("AcquisitionNumber", "TemporalPositionIdentifier"))
        groups[burst, *numbers, frame.data.get("FrameAcquisitionNumber") or 0].append(frame)

    stacks: list[Stack] = []
    mixed: set[Frame] = set()
    for key in sorted(groups):
        for piece in _passes(groups[key], ranks, mixed):
            home = next((stack for stack in stacks if not _overlap(stack, piece)), None)
            if home is None:
                stacks.append(piece)
            else:
                home.update({rank: frame for rank, frame in piece.items() if rank not in home})
    return [
        Acquisition([stack[rank] for rank in sorted(stack)], not mixed.isdisjoint(stack.values())) for stack in stacks
    ]


def _ranks(frames: list[Frame]) -> dict[Frame, int]:
    normal = np.cross(*np.reshape(frames[0].plane[:6], (2, 3)))
    depths_mm = np.array([frame.origin for frame in frames]) @ normal
    order = np.argsort(depths_mm)
    ranks = np.cumsum(np.diff(depths_mm[order], prepend=-np.inf) > SAME_PLACE_MM)
    return {frames[index]: int(rank) for index, rank in zip(order, ranks, strict=True)}


def _bursts(frames: list[Frame]) -> list[int]:
    """Which spell of scanning each frame is from, if the times show such spells."""
    seconds = [frame.seconds for frame in frames]
    starts = [later for earlier, later in pairwise(sorted(seconds)) if later - earlier > PAUSE_SECONDS]
    bursts = np.searchsorted(starts, seconds, "right")
    return bursts.tolist() if np.bincount(bursts).min() > 2 else [0] * len(frames)


def _without_copies(frames: list[Frame], ranks: dict[Frame, int]) -> list[Frame]:
    """One frame for each image. Images at one place are compared by their pixels: UIDs are renewed, and reused."""
    repeats, reader = Counter(ranks[frame] for frame in frames), PixelReader()
    kept: dict[tuple[int, bytes], Frame] = {}
    for frame in frames:
        if repeats[ranks[frame]] == 1:
            kept[ranks[frame], b""] = frame
        elif (pixels := reader.read(frame)) is not None:
            kept.setdefault((ranks[frame], hashlib.sha1(pixels.data, usedforsecurity=False).digest()), frame)
    return list(kept.values()) or frames[:1]


def _passes(frames: list[Frame], ranks: dict[Frame, int], mixed: set[Frame]) -> list[Stack]:
    """Split frames that no acquisition number or pause tells apart, by their order in time and in the series."""

    def order(frame: Frame) -> tuple[float, float, int]:
        return frame.seconds, number(frame.data, "InstanceNumber") or 0, frame.index

    frames = sorted(_without_copies(frames, ranks), key=order)
    ties = Counter((ranks[frame], order(frame)) for frame in frames)
    mixed.update(frame for frame in frames if ties[ranks[frame], order(frame)] > 1)
    runs: list[Stack] = [{}]  # right if the passes are numbered one after the other
    layers: dict[int, Stack] = defaultdict(dict)  # right if they are numbered place by place
    seen: Counter[int] = Counter()
    for frame in frames:
        rank = ranks[frame]
        if rank in runs[-1]:
            runs.append({})
        runs[-1][rank] = layers[seen[rank]][rank] = frame
        seen[rank] += 1
    return runs if len(runs) == len(layers) else list(layers.values())


def _overlap(stack: Stack, piece: Stack) -> bool:
    """Whether two sets of frames cover the same ground. One image at the seam is no overlap."""
    if len(piece) == 1 or len(stack) == 1:
        return not piece.keys().isdisjoint(stack)
    low, high = min(piece), max(piece)
    return sum(low <= rank <= high for rank in stack) > 1
