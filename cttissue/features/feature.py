"""What a feature is."""

from collections.abc import Callable
from dataclasses import dataclass

from cttissue.features.kernels import Image
from cttissue.features.scan import Plane

FINE_SCALES_MM = (0.7, 1.5)
COARSE_SCALES_MM = (2.0, 4.0, 8.0)


@dataclass(frozen=True)
class Feature:
    """An image for each slice of a scan, which a forest reads voxel by voxel."""

    label: str
    """The family, what is measured and the scale, such as ``hessian.largest(4mm)``."""
    compute: Callable[[Plane], Image]
    coarse: bool = False
    """It is computed on the coarse grid, and interpolated."""
    version: int = 1
    """A change to the values needs a new version beside the old one, since saved models rely on them."""

    @property
    def name(self) -> str:
        """As model files list it."""
        return f"{self.label}/{self.version}"
