"""Small scans with known answers, and DICOM files of them written without any of the reader's code."""

import numpy as np
from pydicom import Dataset, FileMetaDataset, uid

NAME, BIRTH_DATE = "Planted^Zebulon", "19470312"
AXIAL = (1, 0, 0, 0, 1, 0)
AFFINE = np.array([[4, 0, 0, -94], [0, 5, 0, -97.5], [0, 0, 2.5, -120], [0, 0, 0, 1]], float)


def body(slices=24, seed=0):
    """Noisy HU on the working grid of AFFINE: muscle in fat in air, and a bone that breaks every symmetry."""
    k, j, i = np.mgrid[:slices, :40, :48]
    radius = np.hypot((i - 23.5) / 20, (j - 19.5) / 15)
    hu = np.select([(abs(i - 15 - k % 9) < 3) & (abs(j - 25) < 3), radius < 0.7, radius < 1], [700, 50, -100], -1000)
    return (hu + np.random.default_rng(seed).integers(-20, 21, hu.shape)).astype(np.int16)


def images(hu, affine=AFFINE, *, origins=None, intercept=-1024, slope=1, dtype=np.uint16, **elements):
    """One CT dataset a slice. Further keywords set elements, and None removes one."""
    spacing = np.linalg.norm(affine[:3, :2], axis=0)
    if origins is None:
        origins = affine[:3, 3] + np.outer(range(len(hu)), affine[:3, 2])
    shared = {
        "SOPClassUID": uid.CTImageStorage, "Modality": "CT", "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
        "PatientName": NAME, "PatientBirthDate": BIRTH_DATE, "PatientID": "007", "StudyDate": "20200102",
        "StudyInstanceUID": "1.2.3", "SeriesInstanceUID": uid.generate_uid(), "FrameOfReferenceUID": "1.2.4",
        "SeriesNumber": 2, "Rows": hu.shape[1], "Columns": hu.shape[2], "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2", "BitsAllocated": 16, "BitsStored": 16, "HighBit": 15,
        "PixelRepresentation": int(dtype == np.int16), "RescaleIntercept": intercept, "RescaleSlope": slope,
        "SliceThickness": 2.5, "PixelSpacing": spacing[::-1].round(8).tolist(),
        "ImageOrientationPatient": (affine[:3, :2] / spacing).T.ravel().round(8).tolist(),
    }  # fmt: skip
    datasets = []
    for k, (pixels, origin) in enumerate(zip(hu, origins, strict=True)):
        own = {"SOPInstanceUID": uid.generate_uid(), "InstanceNumber": k + 1}
        own["ImagePositionPatient"] = np.round(origin, 6).tolist()
        own["PixelData"] = ((pixels.astype(int) - intercept) / slope).astype(int).astype(dtype).tobytes()
        dataset = Dataset()
        dataset.update({key: value for key, value in (shared | own | elements).items() if value is not None})
        dataset.file_meta = FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        datasets.append(dataset)
    return datasets


def enhanced(datasets):
    """The images as the frames of one Enhanced CT file."""

    def group(source, **sequences):
        result = Dataset()
        for name, keywords in sequences.items():
            setattr(result, name, [Dataset({source[key].tag: source[key] for key in keywords.split()})])
        return result

    first = datasets[0]
    shared = group(
        first, PlaneOrientationSequence="ImageOrientationPatient", PixelMeasuresSequence="PixelSpacing SliceThickness"
    )
    own = {
        "PlanePositionSequence": "ImagePositionPatient",
        "PixelValueTransformationSequence": "RescaleIntercept RescaleSlope",
    }
    frames, pixels = [group(each, **own) for each in datasets], b"".join(each.PixelData for each in datasets)
    for keyword in ["ImageOrientationPatient", "PixelSpacing", "SliceThickness", *" ".join(own.values()).split()]:
        del first[keyword]
    first.SOPClassUID, first.NumberOfFrames, first.PixelData = uid.EnhancedCTImageStorage, len(frames), pixels
    first.SharedFunctionalGroupsSequence, first.PerFrameFunctionalGroupsSequence = [shared], frames
    return [first]


def save(datasets, folder, prefix=""):
    """Write files, without extensions, whose names are in no useful order."""
    folder.mkdir(parents=True, exist_ok=True)
    for dataset, name in zip(datasets, np.random.default_rng(1).permutation(len(datasets)), strict=True):
        dataset.save_as(folder / f"{prefix}{name}", enforce_file_format=True)
    return folder


def turned(hu, affine, order, flips):
    """The same voxels at the same places, stored with the index axes in another order and direction."""
    affine, array = affine.copy(), hu.T
    for axis in np.flatnonzero(flips):
        affine[:3, 3] += affine[:3, axis] * (array.shape[axis] - 1)
        affine[:3, axis] *= -1
        array = np.flip(array, axis)
    return np.ascontiguousarray(array.transpose(order).T), affine[:, [*order, 3]]
