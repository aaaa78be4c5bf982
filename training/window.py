"""Rebuild the shipped window model: ``python -m training.window DATA [--cross-validate]``.

DATA holds ``figures`` with its ``labels.csv``, the cases of ``trunk``, and the series ``dicom/head-tilted-uneven``.
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from cttissue.imaging.reading import read_scan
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

FROM_EACH_TRUNK = {"bone": 9, "soft_tissue": 12, "lung": 18}
FROM_THE_HEAD = {"bone": 120, "brain": 50}

Sourced = tuple[str, str, Example]
"""The kind of picture; its article, patient or source; and the example."""


def made_pictures(data: Path, random: np.random.Generator) -> Iterator[tuple[str, str, Image.Image, str]]:
    """What is trained on beside the figures: the kind, the source, the picture and its label."""
    for case in find_cases(data / "trunk"):
        volume = case.volume()
        for window, count in FROM_EACH_TRUNK.items():
            for picture in renders(volume, window, count, random):
                yield "rendered trunks", case.patient, vary(picture, random), window
    head = read_scan(data / "dicom" / "head-tilted-uneven")
    for window, count in FROM_THE_HEAD.items():
        for picture in renders(head, window, count, random):
            yield "rendered head", "head", vary(picture, random), window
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
    """Print the scores of each kind of picture, with whole articles, patients and sources left out."""
    kinds, groups, examples = zip(*gathered, strict=True)
    answers, confidences = map(np.array, zip(*cross_validate(examples, groups), strict=True))
    labels = np.array([example.window for example in examples])
    for kind in dict.fromkeys(kinds):
        chosen = np.array(kinds) == kind
        print(score(kind, *(np.array(column)[chosen].tolist() for column in (labels, answers, groups))))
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
