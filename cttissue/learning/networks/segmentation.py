"""Training a network to give tissues and body compartments for each coarse pixel."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor, nn

from cttissue.classes import TISSUES, UNLABELLED
from cttissue.features.network import CONTEXT_MM, HEADS
from cttissue.features.scan import COARSE_PIXEL_MM, Scan
from cttissue.learning.compartments import OTHER, possible_compartments
from cttissue.learning.networks.architectures import ThreeMaskNet, UNet
from cttissue.learning.networks.augmentation import AIR, blur, look, outside_field, random_view, rescan, slice_weights
from cttissue.learning.networks.trainer import Loss, export, fit
from cttissue.progress import Progress, part, silent

CROP = (128, 128)
BATCH = 5
REACH_MM = 9
MASK_WEIGHTS = (0.2, 0.2, 1.0)
FAT, MUSCLE, ORGAN, BLOOD, BONE = (label.value for label in TISSUES[1:])


@dataclass(frozen=True, eq=False)
class Example:
    """A labelled slice at its own resolution."""

    slab: Tensor
    """The slice and its neighbours, smoothed as the coarse grid smooths them."""
    offsets_mm: NDArray
    labels: Tensor
    """Two maps: the tissue, and a bit for each compartment that the pixel may lie in."""
    steps: Tensor
    """The columns and rows that a coarse pixel spans."""
    body: Tensor
    """The (x, y) of a sample of the body's pixels."""
    has_blood: bool


def example(scan: Scan, k: int, tissues: NDArray | None, composition: NDArray | None) -> Example:
    """Cut out slice ``k`` with whichever labels it has."""
    hu, slice_mm = scan.volume.hu, scan.volume.spacing_mm[0] / scan.size
    offsets = np.arange(-np.ceil(REACH_MM / slice_mm), np.ceil(REACH_MM / slice_mm) + 1).astype(int)
    sigmas = [0, *(np.sqrt(max(step**2 - 1, 0) / 12) for step in scan.steps[1:])]
    slab = ndimage.gaussian_filter(hu[np.clip(k + offsets, 0, len(hu) - 1)].clip(max=3071), sigmas)
    nothing = np.full(hu.shape[1:], UNLABELLED, np.uint8)
    tissues = nothing if tissues is None else tissues
    compartments = possible_compartments(hu[k], tissues, nothing if composition is None else composition)
    body = scan.body_mask(k)
    return Example(
        torch.from_numpy(slab),
        offsets * slice_mm,
        torch.from_numpy(np.stack([tissues, compartments])),
        torch.tensor(scan.steps[:0:-1]),
        torch.from_numpy(np.argwhere(body if body.any() else ~body)[::17, ::-1].copy()).float(),
        bool((tissues == BLOOD).any()),
    )


def new_network(*, paper: bool = False) -> nn.Module:
    """An untrained U-Net, or the L3 paper's network."""
    torch.manual_seed(0)
    return (ThreeMaskNet if paper else UNet)(3, sum(HEADS.values()))


def train(
    network: nn.Module,
    examples: Sequence[Example],
    steps: int,
    *,
    checkpoint: Path | None = None,
    progress: Progress = silent,
) -> bytes:
    """Train the network in place and give it as ONNX. The paper's network trains its core first, then the whole."""
    if isinstance(network, ThreeMaskNet):
        core = checkpoint and checkpoint.with_stem(f"{checkpoint.stem}-core")
        fit(network, _loss(examples, core_only=True), steps, checkpoint=core, progress=part(progress, 0, 0.5))
        steps, progress = max(1, steps // 3), part(progress, 0.5, 1)
    fit(network, _loss(examples), steps, checkpoint=checkpoint, progress=progress)
    return export(nn.Sequential(network, _Probabilities()), 3)


class _Probabilities(nn.Module):
    def forward(self, logits: Tensor) -> Tensor:
        heads = logits.permute(0, 2, 3, 1).split(list(HEADS.values()), -1)
        return torch.cat([head.softmax(-1) for head in heads], -1)


def _loss(examples: Sequence[Example], *, core_only: bool = False) -> Loss:
    chances = np.array([1.0 + 0.5 * example.has_blood for example in examples])  # the rarest and hardest class

    def loss(network: nn.Module, rng: Generator) -> Tensor:
        crops = [_crop(rng, examples[index]) for index in rng.choice(len(examples), BATCH, p=chances / chances.sum())]
        images, labels = (torch.stack(column) for column in zip(*crops, strict=True))
        if not isinstance(network, ThreeMaskNet):
            return _pixel_loss(network(images), labels)
        masks = network.masks(images, core_only=core_only)
        weights = MASK_WEIGHTS[-len(masks) :]
        return torch.stack([w * _pixel_loss(mask, labels) for w, mask in zip(weights, masks, strict=True)]).sum()

    return loss


def _pixel_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy of both heads, where a pixel may allow several compartments, and soft Dice for the rare tissues."""
    tissue_logits, compartment_logits = logits.contiguous().split(list(HEADS.values()), 1)
    tissues, compartments = labels[:, :1], labels[:, 1:]
    truth = (tissues == torch.arange(HEADS["tissues"])[:, None, None]).float()
    logs = tissue_logits.log_softmax(1)
    shares = logs.exp() * (tissues != UNLABELLED)
    dice = (2 * (shares * truth).sum((0, 2, 3)) + 30) / ((shares + truth).sum((0, 2, 3)) + 30)
    allowed = (compartments >> torch.arange(HEADS["compartments"], dtype=torch.uint8)[:, None, None]) & 1
    likelihood = (compartment_logits.softmax(1) * allowed).sum(1)
    return -(logs * truth).sum() / tissues.numel() - (likelihood + 1e-7).log().mean() + 0.5 * (1 - dice[1:].mean())


def _crop(rng: Generator, example: Example) -> tuple[Tensor, Tensor]:
    middle = example.body.mean(0)
    flank = example.body[(example.body[:, 0] * rng.choice([-1, 1])).argmax()] if rng.random() < 0.12 else None
    centre = torch.lerp(middle, example.body[rng.integers(len(example.body))] if flank is None else flank, 0.7)
    where = centre + random_view(rng, CROP, 60 if rng.random() < 0.04 else 9) * example.steps
    context_mm = 0 if rng.random() < 0.1 else CONTEXT_MM * rng.uniform(0.6, 1.3)  # a lone slice has no neighbours
    weights = slice_weights(rng, example.offsets_mm, np.array([-context_mm, 0, context_mm]))
    image = look(torch.tensordot(weights, example.slab.float(), 1), where)
    labels = look(example.labels.float(), where, outside=UNLABELLED, mode="nearest").to(torch.uint8)
    if flank is not None:
        outwards = torch.tensor([float((flank - middle)[0].sign()), 1])
        image = _add_arm(rng, image, labels, (where - flank) / example.steps * COARSE_PIXEL_MM * outwards)
    image = rescan(rng, _change_tissues(rng, image, labels[0]))
    if rng.random() < 0.15:
        cut = outside_field(rng, where, middle, 150 / COARSE_PIXEL_MM * float(example.steps[0]))
        image = image.masked_fill(cut, AIR)
        labels = labels.masked_fill(cut, UNLABELLED)
        labels[0].masked_fill_(cut, 0)
    return image, labels


def _add_arm(rng: Generator, image: Tensor, labels: Tensor, from_flank_mm: Tensor) -> Tensor:
    """Lay an arm in the air beside the trunk, or against it, and label it in place. Few scans have one."""
    radius, fat, bone = rng.uniform(30, 50), rng.uniform(4, 16), rng.uniform(7, 15)
    offsets = from_flank_mm - torch.tensor([radius + rng.uniform(-12, 12), rng.normal(0, 25)])
    distance = (offsets * torch.from_numpy(rng.uniform(0.85, 1.15, 2))).norm(dim=-1)
    rings = torch.bucketize(distance, torch.tensor(sorted([0.6 * bone, bone, radius - fat, radius - 2, radius])))
    arm = (rings < 5) & ((labels[0] == 0) | ((labels[0] == UNLABELLED) & (image[1] < -500)))
    labels[0][arm] = torch.tensor([BONE, BONE, MUSCLE, FAT, MUSCLE], dtype=torch.uint8)[rings[arm]]
    labels[1][arm] = 1 << OTHER
    hu = torch.tensor([rng.uniform(-60, 250), rng.uniform(400, 1200), 45, -100, -20, AIR], dtype=torch.float32)[rings]
    return torch.where(arm, torch.lerp(hu, blur(hu[None])[0], 0.5), image)


def _change_tissues(rng: Generator, image: Tensor, tissues: Tensor) -> Tensor:
    """Another contrast phase, denser or thinner bone, fattier muscle and wetter fat."""
    gain, shift = torch.zeros(2, UNLABELLED + 1)
    phase = rng.uniform(-0.35, 0.45)
    gain[[ORGAN, BLOOD, BONE]] = torch.tensor([phase + rng.normal(0, 0.1), phase, rng.uniform(-0.4, 0.35)])
    gain[BLOOD] += rng.exponential(0.25)
    shift[[FAT, MUSCLE, ORGAN]] = torch.tensor(rng.normal([0, -3, 0], [8, 9, 8]), dtype=torch.float32)
    gains, shifts = blur(torch.stack([gain, shift])[:, tissues.long()])
    return image + gains * (image - 40).clamp(0, 600) + shifts
