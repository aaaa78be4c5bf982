import numpy as np
import pytest
from PIL import Image
from skimage.filters import threshold_multiotsu
from sklearn.cluster import KMeans

from cttissue.windows.region import find_soft_tissue, k_means, multilevel_thresholds


@pytest.mark.parametrize("seed", range(3))
def test_both_clusterings_agree_with_the_libraries(seed):
    random = np.random.default_rng(seed)
    levels = random.normal(random.choice([20, 90, 150, 230], 9000), 18).clip(0, 255).astype(np.uint8)
    counts = np.bincount(levels, minlength=256)
    np.testing.assert_allclose(multilevel_thresholds(counts), threshold_multiotsu(levels, 4), atol=1)
    fitted = KMeans(4, init=np.linspace(0, 255, 4)[:, None], tol=0).fit(levels[:, None].astype(float))
    np.testing.assert_array_equal(np.searchsorted(k_means(counts), levels), fitted.labels_)


@pytest.mark.parametrize("clustering", ["k-means", "thresholds"])
def test_the_region_is_the_brain_with_its_specks_and_without_the_ear(clustering):
    rows, columns = np.ogrid[-128:128, -128:128]
    radius = np.hypot(rows, columns)
    head = np.select([radius < 90, radius < 105], [np.where(columns < 0, 90, 130), 220], 20).astype(np.uint8)
    head[100:104, 100:104], head[150:154, 150:154], head[5:25, 5:25] = 220, 20, 90
    found = find_soft_tissue(Image.fromarray(head), clustering)
    np.testing.assert_array_equal(found.region, radius < 90)
    assert [found.clusters[128, column] for column in (0, 100, 160, 225)] == [0, 1, 2, 3]
    stretched = [int((level - 20) * 255 / 200) for level in (90, 130)]
    np.testing.assert_allclose(found.histogram[stretched], 0.5, atol=0.01)
