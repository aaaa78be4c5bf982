"""Training the network that reads levels. Needs torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from cttissue.errors import InputError
from cttissue.features.scan import Scan
from cttissue.l3.level import KNOTS, NO_SPINE, OUTPUTS, PITCH_MM, PLACES, UPRIGHT, UPSIDE_DOWN
from cttissue.l3.spine import VIEW, VIEW_OFFSETS_MM, spine_centre
from cttissue.learning.cases import Case, folds
from cttissue.learning.networks.architectures import SliceNet
from cttissue.learning.networks.augmentation import look, random_view, rescan, slice_weights
from cttissue.learning.networks.trainer import export, fit
from cttissue.progress import Progress, silent

BATCH = 32
POSES = {UPRIGHT: 0.86, UPSIDE_DOWN: 0.07, NO_SPINE: 0.07}
ATTENTION = ([-5, -4, -2, -1, 6, 8, 16, 17], [1, 0.4, 0.6, 1, 1, 0.25, 0.15, 0.4])
"""How often each place is drawn. Most slices of most scans lie far above L3."""


@dataclass(frozen=True, eq=False)
class Example:
    """A scan on the coarse grid, with its levels."""

    hu: Tensor
    slice_mm: float
    centres: tuple[NDArray, NDArray]
    """Of the spine, and of what would be taken for it if front and back were swapped."""
    places: NDArray
    marked: tuple[float, float]
    """The lowest and the highest marked place. Places beyond them are extrapolated."""


def spine_examples(cases: Sequence[Case]) -> list[tuple[int, Example]]:
    """Every case with two or more levels marked, with its fold."""
    marked = [(fold, case) for fold, case in zip(folds(cases), cases, strict=True) if len(case.levels()) > 1]
    return [(fold, example(Scan(case.volume()), case.levels())) for fold, case in marked]


def example(scan: Scan, levels: dict[str, float]) -> Example:
    """Prepare a scan whose ``levels`` give the slice of each vertebra."""
    marks = sorted((PLACES[name], scan.to_coarse(k)) for name, k in levels.items() if name in PLACES)
    grid = scan.coarse
    places, slices = np.array(marks).reshape(-1, 2).T
    if len(marks) < 2 or (np.diff(slices) <= 0).any():
        raise InputError(f"The levels {levels} do not rise from S1 to T1. Count slices from the feet, from 0.")
    below, above = (40 * np.interp(end, *PITCH_MM) / grid.spacing_mm[0] for end in (places[0] - 0.5, places[-1] + 0.5))
    known = [slices[0] - below, *slices, slices[-1] + above], [places[0] - 40, *places, places[-1] + 40]
    centres = spine_centre(scan), spine_centre(scan, backwards=True)
    everywhere = np.interp(np.arange(len(grid.hu)), *known)
    return Example(torch.from_numpy(grid.hu), grid.spacing_mm[0], centres, everywhere, (places[0], places[-1]))


def new_network() -> nn.Module:
    """An untrained level network."""
    torch.manual_seed(0)
    return SliceNet(len(VIEW_OFFSETS_MM), sum(OUTPUTS))


def train(
    network: nn.Module,
    examples: Sequence[Example],
    steps: int,
    *,
    checkpoint: Path | None = None,
    progress: Progress = silent,
) -> bytes:
    """Train the network in place and give it as ONNX."""
    slices = [(scan, k) for scan in examples for k in range(len(scan.places))]
    knots = np.array([scan.places[k] for scan, k in slices]).round().clip(KNOTS[0], KNOTS[-1]).astype(int) - KNOTS[0]
    thickness = np.array([scan.slice_mm for scan, _ in slices])
    chances = thickness * (np.interp(KNOTS, *ATTENTION) / (np.bincount(knots, thickness, len(KNOTS)) + 100))[knots]

    def loss(network: nn.Module, rng: Generator) -> Tensor:
        drawn = [_draw(rng, *slices[index]) for index in rng.choice(len(slices), BATCH, p=chances / chances.sum())]
        images, *answers = zip(*drawn, strict=True)
        place, phased, pose = (torch.tensor(column) for column in answers)
        place, upright = place.float(), pose == UPRIGHT
        knot_logits, phase, pose_logits = network(torch.stack(images)).split(OUTPUTS, 1)
        nearness = (1 - (place.clamp(KNOTS[0], KNOTS[-1])[:, None] - torch.from_numpy(KNOTS)).abs()).clamp(min=0)
        circle = torch.stack([torch.cos(2 * torch.pi * place), torch.sin(2 * torch.pi * place)], 1)
        misnamed = functional.cross_entropy(knot_logits, nearness, reduction="none") * (pose != NO_SPINE)
        out_of_step = (phase - circle * phased[:, None]).square().sum(1) * upright
        return (misnamed + 2 * out_of_step).mean() + functional.cross_entropy(pose_logits, pose)

    fit(network, loss, steps, checkpoint=checkpoint, progress=progress)
    return export(network, len(VIEW_OFFSETS_MM))


def _draw(rng: Generator, scan: Example, k: int) -> tuple[Tensor, float, bool, int]:
    """A view near slice ``k``; its place; whether its phase is known; and its pose."""
    pose = rng.choice(list(POSES), p=list(POSES.values()))
    if not -2 < scan.places[k] < KNOTS[-1] and (pose == NO_SPINE or rng.random() < 0.5):
        pose = UPRIGHT
    z = k + rng.uniform(-0.5, 0.5) * (rng.random() < 0.5)
    offsets = VIEW_OFFSETS_MM * np.exp(rng.uniform(-0.2, 0.2))
    if rng.random() < 0.12:  # the scan ends here
        end = rng.uniform(0, 8)
        offsets = offsets.clip(max=end) if rng.random() < 0.5 else offsets.clip(min=-end)
    reach = int(16 / scan.slice_mm) + 2
    near = np.arange(k - reach, k + reach + 1)
    weights = slice_weights(rng, (near - z) * scan.slice_mm, -offsets if pose == UPSIDE_DOWN else offsets)
    centre = scan.centres[int(pose == NO_SPINE)][k] + rng.normal(0, [5, 3])
    # Only the part that the view can reach is mixed.
    corner = (centre - 0.75 * np.array(VIEW)).clip(min=0).astype(int)
    part = scan.hu[:, corner[0] : corner[0] + 3 * VIEW[0] // 2, corner[1] : corner[1] + 3 * VIEW[1] // 2]
    slab = torch.tensordot(weights, part[near.clip(0, len(part) - 1)].float(), 1)
    where = random_view(rng, VIEW, 25 if rng.random() < 0.1 else 7) + torch.from_numpy(centre - corner).flip(0).float()
    image = _disguise(rng, look(slab, where.flip(0) if pose == NO_SPINE else where))
    place = float(np.interp(z, np.arange(len(scan.places)), scan.places))
    return image, place, bool(max(scan.marked[0] - 1, -1.25) < place < scan.marked[1] + 1), int(pose)


def _disguise(rng: Generator, image: Tensor) -> Tensor:
    """Hide what tells one patient from another, which the network would otherwise learn by heart."""
    gains = torch.from_numpy(rng.normal(rng.normal(0, 0.2), 0.2, (1, 1, 4, 5))).float().exp()
    image = image + (functional.interpolate(gains, VIEW, mode="bilinear")[0] - 1) * (image - 40).clamp(min=0)
    if rng.random() < 0.4:  # less fat between the organs, or ascites
        image = image + rng.uniform(0, 0.9) * (20 - image).clamp(0, 120) * (image > -250)
    if rng.random() < 0.5:  # the organs in front, whose heights vary far more than the bones'
        image[:, : rng.integers(8, 26)] = rng.uniform(-100, 100)
    if rng.random() < 0.4:
        row, column = (rng.integers(length) for length in VIEW)
        image[:, max(row - 12, 0) : row + 12, max(column - 12, 0) : column + 12] = rng.uniform(-100, 300)
    return rescan(rng, image)
