"""The tissue paper's bank, that of Trainable Weka Segmentation, with its pixel taken to be one millimetre.

It is imported only for a model that names one of its features. docs/papers.md lists where it departs from the original.
"""

from cttissue.features import smoothing
from cttissue.features.paper import (
    bilateral,
    derivatives,
    diffusion,
    entropy,
    gabor,
    gaussian,
    kuwahara,
    lipschitz,
    local,
    membrane,
    neighbours,
    sobel,
    spatial,
    structure,
)

_IN_SPACE_TOO = (gaussian, derivatives, structure, local)
_FAMILIES = (*_IN_SPACE_TOO, sobel, neighbours, entropy, membrane, kuwahara, lipschitz, gabor, diffusion, bilateral)

FEATURES_2D = [smoothing.FEATURES[0], *(feature for family in _FAMILIES for feature in family.FEATURES_2D)]
FEATURES_3D = [feature for family in _IN_SPACE_TOO for feature in family.FEATURES_3D]
FEATURES = [*FEATURES_2D, *FEATURES_3D, spatial.FEATURE]
