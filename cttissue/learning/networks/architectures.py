"""The networks. Each takes a few neighbouring slices in Hounsfield units, shaped (images, slices, rows, columns)."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional


def windows(hu: Tensor) -> Tensor:
    """Each slice in a soft-tissue window and a wide one."""
    both = torch.cat([(hu.clamp(-200, 300) - 20) / 100, hu.clamp(-1000, 1500) / 400], 1)
    return both.contiguous(memory_format=torch.channels_last)


def convolution(inputs: int, outputs: int, *, stride: int = 1, dilation: int = 1) -> nn.Module:
    """A 3×3 convolution with batch normalisation and ReLU."""
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, stride, dilation, dilation, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


def descent(inputs: int, outputs: int) -> nn.Module:
    """Halve the resolution."""
    return nn.Sequential(convolution(inputs, outputs, stride=2), convolution(outputs, outputs))


def double(image: Tensor) -> Tensor:
    """Double the resolution."""
    return functional.interpolate(image, scale_factor=2.0)


class UNet(nn.Module):
    """Five levels, joined by sums. It does little at full resolution, since the forest draws the edges."""

    WIDTHS = (16, 32, 48, 80, 128)

    def __init__(self, slices: int, outputs: int) -> None:
        super().__init__()
        pairs = list(pairwise(self.WIDTHS))
        self.first = convolution(2 * slices, self.WIDTHS[0])
        self.down = nn.ModuleList(descent(narrow, wide) for narrow, wide in pairs)
        self.narrow = nn.ModuleList(nn.Conv2d(wide, narrow, 1, bias=False) for narrow, wide in pairs[::-1])
        self.up = nn.ModuleList(convolution(narrow, narrow) for narrow, _ in pairs[::-1])
        self.last = nn.Conv2d(self.WIDTHS[0], outputs, 1)

    def forward(self, hu: Tensor) -> Tensor:
        """Logits for each pixel."""
        levels = [self.first(windows(hu))]
        for down in self.down:
            levels.append(down(levels[-1]))
        image = levels.pop()
        for narrow, up in zip(self.narrow, self.up, strict=True):
            image = up(double(narrow(image)) + levels.pop())
        return self.last(image)


class ThreeMaskNet(nn.Module):
    """The L3 paper's segmenter: an encoder-decoder, an FCN branch, and dilated convolutions that merge their masks.

    The paper gives the dilated layers' 64 channels but not the core's widths, and has no batch normalisation.
    """

    WIDTHS = (16, 32, 64, 96)

    def __init__(self, slices: int, outputs: int) -> None:
        super().__init__()
        widths = self.WIDTHS
        self.encode = nn.ModuleList(convolution(*pair) for pair in pairwise((2 * slices, *widths)))
        inputs = (widths[-1], *(2 * width for width in widths[:0:-1]))
        self.decode = nn.ModuleList(convolution(*pair) for pair in zip(inputs, widths[::-1], strict=True))
        self.enlarge = nn.ModuleList(nn.ConvTranspose2d(width, width, 2, 2) for width in widths[::-1])
        self.first_mask = nn.Conv2d(2 * widths[0], outputs, 1)
        self.scores = nn.ModuleList(nn.Conv2d(width, outputs, 1) for width in (widths[-1], widths[1], widths[0]))
        self.dilated = nn.ModuleList(convolution(2 * outputs, 64, dilation=rate) for rate in (4, 6, 8))
        self.last = nn.Conv2d(3 * 64, outputs, 1)

    def masks(self, hu: Tensor, *, core_only: bool = False) -> list[Tensor]:
        """The logits of mask 1, mask 2 and the final mask; or of mask 1 alone, for the first training step."""
        image, skips, pooled, decoded = windows(hu), [], [], []
        for encode in self.encode:
            skips.append(encode(image))
            pooled.append(image := functional.max_pool2d(skips[-1], 2))
        for decode, enlarge in zip(self.decode, self.enlarge, strict=True):
            decoded.append(decode(image))
            image = torch.cat([enlarge(decoded[-1]), skips.pop()], 1)
        first = self.first_mask(image)
        if core_only:
            return [first]
        second = self.scores[0](decoded[0])
        for score, source, factor in zip(self.scores[1:], (pooled[1], pooled[0]), (4.0, 2.0), strict=True):
            second = functional.interpolate(second, scale_factor=factor, mode="bilinear") + score(source)
        second = functional.interpolate(second, scale_factor=2.0, mode="bilinear")
        both = torch.cat([first, second], 1)
        return [first, second, self.last(torch.cat([dilated(both) for dilated in self.dilated], 1))]

    def forward(self, hu: Tensor) -> Tensor:
        """Logits for each pixel."""
        return self.masks(hu)[-1]


class SliceNet(nn.Module):
    """A few numbers about a whole slice."""

    WIDTHS = (16, 32, 64, 96)

    def __init__(self, slices: int, outputs: int) -> None:
        super().__init__()
        first = convolution(2 * slices, self.WIDTHS[0], stride=2)
        self.body = nn.Sequential(first, *(descent(*pair) for pair in pairwise(self.WIDTHS)))
        self.last = nn.Sequential(nn.Dropout(0.2), nn.Linear(2 * self.WIDTHS[-1], outputs))

    def forward(self, hu: Tensor) -> Tensor:
        """Shaped (images, outputs)."""
        image = self.body(windows(hu))
        return self.last(torch.cat([image.mean((2, 3)), image.amax((2, 3))], 1))
