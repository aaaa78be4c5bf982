"""Making one patient and scanner look like others. Images are shaped (slices, rows, columns), in Hounsfield units."""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

AIR = -1000.0


def random_view(rng: Generator, shape: tuple[int, int], turn_degrees: float) -> Tensor:
    """Where each pixel of a crop looks, as (rows, columns, 2) offsets in pixels (x, y) from its centre.

    The view is mirrored, turned, stretched and bent, which covers lean to obese bodies. A child is brought to an
    adult's size by the coarse grid.
    """
    angle = np.radians(rng.normal(0, turn_degrees))
    stretch = np.exp(rng.uniform(-0.2, 0.2) + rng.uniform(-0.1, 0.1, 2)) * [rng.choice([-1, 1]), 1]
    matrix = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * stretch
    bends = torch.from_numpy(rng.normal(0, rng.uniform(0, 0.03) * shape[1], (1, 2, 5, 5))).float()
    bend = functional.interpolate(bends, shape, mode="bicubic", align_corners=True)[0].permute(1, 2, 0)
    axes = (torch.arange(length) - (length - 1) / 2 for length in shape[::-1])
    return (torch.stack(torch.meshgrid(*axes, indexing="xy"), -1) + bend) @ torch.from_numpy(matrix.T).float()


def look(image: Tensor, where: Tensor, *, outside: float = AIR, mode: str = "bilinear") -> Tensor:
    """Sample an image at (rows, columns, 2) pixel positions (x, y)."""
    grid = (2 * where + 1) / torch.tensor([image.shape[2], image.shape[1]]) - 1
    return functional.grid_sample(image[None] - outside, grid[None], mode, align_corners=False)[0] + outside


def blur(image: Tensor) -> Tensor:
    """Smooth by [1, 2, 1] both ways."""
    padded = functional.pad(image, (1, 1, 1, 1), mode="replicate")
    down = padded[:, :-2] + 2 * padded[:, 1:-1] + padded[:, 2:]
    return (down[..., :-2] + 2 * down[..., 1:-1] + down[..., 2:]) / 16


def slice_weights(rng: Generator, offsets_mm: np.ndarray, wanted_mm: np.ndarray) -> Tensor:
    """Weights (wanted, slices) that make slices of a random thickness from the ones at ``offsets_mm``."""
    step = offsets_mm[1] - offsets_mm[0]
    reach = (step + max(step, rng.uniform(1, 6))) / 2
    weights = np.clip(reach - np.abs(wanted_mm[:, None] - offsets_mm), 1e-6, step)
    return torch.from_numpy(weights / weights.sum(1, keepdims=True)).float()


def rescan(rng: Generator, image: Tensor) -> Tensor:
    """Change the reconstruction kernel, the noise and the calibration."""
    image = torch.lerp(image, blur(image), rng.uniform(-0.9, 0.5))
    noise = torch.randn(image.shape)
    image = image + (noise if rng.random() < 0.5 else 2.5 * blur(noise)) * 22 * rng.random() ** 2
    return image + rng.normal(0, 5)


def outside_field(rng: Generator, where: Tensor, centre: Tensor, radius: float) -> Tensor:
    """The pixels that a round field of view, of about ``radius`` pixels and near ``centre``, would cut off."""
    shifted = centre + torch.from_numpy(rng.normal(0, radius / 10, 2)).float()
    return (where - shifted).square().sum(-1) > (radius * rng.uniform(0.85, 1.2)) ** 2
