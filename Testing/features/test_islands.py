import numpy as np

from cttissue.features.islands import mend_islands


def test_subcutaneous_fat_inside_the_cavity_becomes_cavity_and_the_real_layer_stays():
    y, x = np.indices((120, 120)) - 60
    radius, island = np.hypot(y, x), np.hypot(y - 10, x) < 15
    layer = (radius >= 42) & (radius < 55)
    wall, subcutaneous, cavity = (
        mask.astype(np.float32) for mask in ((radius >= 38) & (radius < 42), layer | island, (radius < 38) & ~island)
    )
    mend_islands(wall, subcutaneous, cavity, radius < 56)
    assert (subcutaneous == layer).all()
    assert cavity[island].min() > 0.9
    assert np.allclose((wall + subcutaneous + cavity)[radius < 55], 1)
