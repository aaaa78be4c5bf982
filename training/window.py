"""Rebuild the shipped window model: ``python -m training.window DATA [--cross-validate]``.

DATA holds ``figures`` with its ``labels.csv``, the cases of ``trunk``, and the series ``dicom/head-tilted-uneven``.
"""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pydicom
from PIL import Image

from cttissue.imaging.phantom import torso_phantom
from cttissue.learning.cases import find_cases
from cttissue.learning.modelfile import SHIPPED
from cttissue.windows.classifier import NOT_CT
from cttissue.windows.evaluation import cross_validate, score
from cttissue.windows.labelled import read_labelled
from cttissue.windows.panels import find_panels
from cttissue.windows.training import Example, fit_model, read_examples
from cttissue.windows.variants import vary
from training.window_not_ct import not_ct_pictures
from training.window_renders import renders

# A window, the number of slices, and the shares of the scan's height between which they lie.
FROM_EACH_TRUNK = (("bone", 13, (0, 1)), ("soft_tissue", 16, (0, 1)), ("lung", 22, (0, 1)))
FROM_THE_HEAD = (
    ("bone", 400, (0, 0.45)),
    ("bone", 130, (0.45, 0.92)),
    ("brain", 180, (0.15, 0.92)),
    ("soft_tissue", 260, (0, 0.4)),
)
HEAD_SPACING_MM = (4.2, 0.49, 0.49)
REPEATS = 3

Sourced = tuple[str, str, Example]
"""The kind of picture; its article, patient or source; and the example."""


def scans(data: Path) -> Iterator[tuple[str, str, np.ndarray, Sequence[float], tuple]]:
    """The kind, patient, Hounsfield units and spacing of each scan, and what to render from it."""
    for case in find_cases(data / "trunk"):
        volume = case.volume()
        yield "rendered trunks", case.patient, volume.hu, volume.spacing_mm, FROM_EACH_TRUNK
    volume = torso_phantom((10, 1.2, 1.2)).volume
    yield "rendered phantom", "phantom", volume.hu, volume.spacing_mm, FROM_EACH_TRUNK * 2
    # Figures show tilted slices as they were acquired. Resampling would blur them and cut through the face.
    files = map(pydicom.dcmread, (data / "dicom" / "head-tilted-uneven").glob("*.dcm"))
    slices = sorted(files, key=lambda file: file.ImagePositionPatient[2])
    hu = np.array([pydicom.pixels.apply_rescale(file.pixel_array, file) for file in slices], np.int16)
    yield "rendered head", "head", hu, HEAD_SPACING_MM, FROM_THE_HEAD


def made_pictures(data: Path, random: np.random.Generator) -> Iterator[tuple[str, str, Image.Image, str]]:
    """What is trained on beside the figures: the kind, the source, the picture and its label."""
    for kind, patient, hu, spacing_mm, orders in scans(data):
        for window, count, heights in orders:
            for picture in renders(hu, spacing_mm, window, count, heights, random):
                yield kind, patient, vary(picture, random), window
    for kind, source, picture in not_ct_pictures(random):
        picture = vary(picture, random) if random.random() < 0.5 else picture
        boxes = find_panels(np.asarray(picture.convert("L")))
        yield kind, source, picture.crop(boxes[random.integers(len(boxes))]), NOT_CT


def gather(data: Path) -> list[Sourced]:
    """Every example of the shipped model."""
    figures = [figure for figure in read_labelled(data / "figures") if not figure.held_out]
    real = [("figures", each.article, example) for each, example in zip(figures, read_examples(figures), strict=True)]
    made = made_pictures(data, np.random.default_rng(0))
    return real + [(kind, source, Example.of(picture, label, 0)) for kind, source, picture, label in made]


def report(gathered: list[Sourced]) -> None:
    """Print the scores of each kind of picture, with whole articles, patients and sources left out.

    The answers of several random divisions into folds are pooled.
    """
    kinds, groups, examples = zip(*gathered, strict=True)
    names, numbers = np.unique(groups, return_inverse=True)
    divisions = (np.random.default_rng(seed).permutation(names)[numbers].tolist() for seed in range(REPEATS))
    found = [answer for division in divisions for answer in cross_validate(examples, division)]
    answers, confidences = map(np.array, zip(*found, strict=True))
    labels = np.array([example.window for example in examples] * REPEATS)
    for kind in dict.fromkeys(kinds):
        chosen = np.array(kinds * REPEATS) == kind
        print(score(kind, *(np.array(column)[chosen].tolist() for column in (labels, answers, groups * REPEATS))))
        for low, high in ((0, 0.7), (0.7, 0.9), (0.9, 1)):
            band = chosen & (confidences > low) & (confidences <= high)
            print(f"  Confidence {low} to {high}: {(answers == labels)[band].sum()} of {band.sum()} right")


def main() -> None:
    """Train, and write the model into the package."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cross-validate", action="store_true", help="also print the scores of the recipe")
    options = parser.parse_args()
    gathered = gather(options.data)
    model = fit_model([example for _, _, example in gathered])
    figures = sorted(example.fingerprint for kind, _, example in gathered if kind == "figures")
    replace(model, summary=model.summary | {"figures": figures}).save(SHIPPED / "window.cttissue")
    if options.cross_validate:
        report(gathered)


if __name__ == "__main__":
    main()
