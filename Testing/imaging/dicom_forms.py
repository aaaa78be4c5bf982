"""What the DICOM tests share: two small scans, and ways to alter and to check them."""

import numpy as np

from Testing.imaging.scans import AFFINE, body

HU, OTHER = body(), body(seed=1)
SAME_SERIES = {"SeriesInstanceUID": "1.2.5"}
LOCALIZER = {"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]}
CORONAL = {"ImageOrientationPatient": [1, 0, 0, 0, 0, -1]}


def assert_clean(volume, hu=HU, flags=()):
    np.testing.assert_array_equal(volume.hu, hu)
    np.testing.assert_allclose(volume.affine, AFFINE, atol=0.05)
    assert volume.info.flags == flags and not volume.info.resampled


def changed(datasets, **elements):
    for k, dataset in enumerate(datasets):
        dataset.update({keyword: value(k) for keyword, value in elements.items()})
    return datasets


def encoded(datasets, syntax):
    for dataset in datasets:
        if syntax.is_compressed:
            dataset.compress(syntax, generate_instance_uid=False)
        dataset.file_meta.TransferSyntaxUID = syntax
    return datasets
