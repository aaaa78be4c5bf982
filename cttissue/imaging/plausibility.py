"""Whether an image can be a CT of a patient: its values, and the size of its voxels."""

import numpy as np
from numpy.typing import NDArray

from cttissue.errors import InputError
from cttissue.imaging.volume import Volume

PIXEL_MM = (0.1, 8.0)
MAX_STEP_MM = 30.0
MAX_WIDTH_MM = 1500.0
MAX_LENGTH_MM = 12_000.0
TALLEST_MM = 2200.0


def check_hounsfield(sample: NDArray) -> None:
    """Refuse values that are not Hounsfield units, from a sample taken before any rounding or clamping.

    No rule asks for air or for soft tissue: a tight field has no air, and masked lungs have little else.
    """
    sample = sample[np.isfinite(sample)]
    low, high = (float(sample.min()), float(sample.max())) if sample.size else (0.0, 0.0)

    def share(start: float, end: float) -> float:
        return np.count_nonzero((sample >= start) & (sample <= end)) / sample.size

    def shrunk() -> bool:
        """No tissue lies near −500, and lungs reach further down."""
        return share(-570, -440) > max(0.05, 2 * share(-900, -600))

    def stretched() -> bool:
        """Padding lies below air too, but it has one value and leaves fat in its place."""
        return len(np.unique(sample[sample < -1500])) > 20 and share(-260, -160) > share(-130, -70)

    if low == high:
        cause = "every voxel is the same, so the image is blank"
    elif low > -30 and high < 30:
        cause = "they were normalised, or this is a label map or a PET"
    elif (low >= 0 and high <= 255) or high < -700:
        cause = "they were windowed to bytes, or show nothing but air"
    elif share(850, 1150) > 3 * share(-900, -40) and share(850, 1150) > 3 * share(1250, 1550):
        cause = "tissue lies near +1000, so the rescale intercept was never applied, or this is not CT"
    elif share(-np.inf, -30) < 0.001 or share(1500, np.inf) > max(0.05, share(-900, -40)):
        cause = "they show no fat or air below zero, so this is MR or PET, or a CT that was rescaled"
    elif share(-1900, -1060) > 3 * share(-150, 150):
        cause = "tissue lies near −1000, so the rescale intercept was applied twice"
    elif (low > -500 and share(low, low) > 0.02) or (0 < high < 200 and share(high, high) > 0.002 and _varied(sample)):
        cause = "they were clipped to a display window"
    elif shrunk() or stretched():
        cause = "air and fat are not where they belong, so the rescale slope was never applied"
    else:
        return
    raise InputError(
        f"Its values, about {low:g} to {high:g}, are not Hounsfield units (HU): {cause}. "
        "Give the original CT, as DICOM or converted with its values unchanged."
    )


def _varied(sample: NDArray) -> bool:
    """A drawn shape of a few flat values piles up at its highest without having been clipped."""
    return len(np.unique(sample)) > 50


def check_spacing(volume: Volume) -> None:
    """Refuse voxels of a size that no patient's CT has, as when metres or centimetres were taken for millimetres."""
    shape, spacing = np.array(volume.hu.shape), np.array(volume.spacing_mm)
    if min(shape[1:]) == 1:
        raise InputError("It is one coronal or sagittal image, such as a localizer. Give the axial CT series.")
    extent = shape * spacing
    steps = np.sort(spacing[shape > 1])
    tiny_field = steps[0] < 0.3 and extent[1:].max() < 80
    if (
        tiny_field
        or steps[0] < PIXEL_MM[0] - 1e-6
        or steps[1] > PIXEL_MM[1]
        or steps[-1] > MAX_STEP_MM
        or extent[1:].max() > MAX_WIDTH_MM
        or extent[0] > (MAX_LENGTH_MM if spacing[0] <= 10 else TALLEST_MM)
    ):
        voxel, whole = (" × ".join(f"{mm:.4g}" for mm in sizes[::-1]) for sizes in (spacing, extent))
        raise InputError(
            f"Its voxel spacing, {voxel} mm ({whole} mm in all), is not that of a patient's CT. "
            "Correct the spacing or its unit in the header, or export the scan again."
        )
