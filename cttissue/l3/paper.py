"""The L3 paper's recipe: VGG-11 tells L3 from other slices, and a network segments with no forest. Needs torch."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from cttissue.errors import InputError
from cttissue.features.scan import Scan
from cttissue.files import PathLike
from cttissue.l3.classifier import CLASSIFIER, SIDE, whole_slice
from cttissue.learning.cases import Case
from cttissue.learning.modelfile import Stage
from cttissue.learning.networks import segmentation
from cttissue.learning.networks.augmentation import look, random_view
from cttissue.learning.networks.recipe import slice_examples
from cttissue.learning.networks.trainer import export, fit
from cttissue.learning.segmenter import network_stage
from cttissue.progress import Progress, part, silent

BATCH = 8
RATE = 1e-4
"""Far under the other networks', since VGG has no batch normalisation."""
L3_REACH_MM = 5
"""Slices this near to the middle of L3 count as L3."""
WINDOW_HU = (-250, 750)
IMAGENET_MEAN, IMAGENET_SD = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]


class Vgg11(nn.Module):
    """Logits for another slice and for L3. Its layers are numbered as torchvision's, whose weights it loads."""

    BLOCKS = ((64,), (128,), (256, 256), (512, 512), (512, 512))
    HIDDEN = 4096

    def __init__(self) -> None:
        super().__init__()
        self.features, self.classifier, width = nn.Sequential(), nn.Sequential(), 3
        for block in self.BLOCKS:
            for wider in block:
                self.features.append(nn.Conv2d(width, wider, 3, padding=1)).append(nn.ReLU())
                nn.init.kaiming_normal_(self.features[-2].weight)  # type: ignore[arg-type]
                width = wider
            self.features.append(nn.MaxPool2d(2))
        for inputs in (width * (SIDE // 2 ** len(self.BLOCKS)) ** 2, self.HIDDEN):
            self.classifier.append(nn.Linear(inputs, self.HIDDEN)).append(nn.ReLU()).append(nn.Dropout())
        self.last = nn.Linear(self.HIDDEN, 2)

    def forward(self, hu: Tensor) -> Tensor:
        """From (images, 1, rows, columns) in HU."""
        grey = (hu.clamp(*WINDOW_HU) - WINDOW_HU[0]) / (WINDOW_HU[1] - WINDOW_HU[0])
        return self.last(self.classifier(self.features((grey - IMAGENET_MEAN) / IMAGENET_SD).flatten(1)))


def new_classifier(weights: PathLike | None) -> Vgg11:
    """VGG-11 with random weights, or with those of a torchvision file in all but its last layer."""
    torch.manual_seed(0)
    network = Vgg11()
    if weights is not None:
        try:
            given = torch.load(weights, "cpu", weights_only=True)
            own = network.state_dict()
            network.load_state_dict({name: own[name] if name.startswith("last.") else given[name] for name in own})
        except Exception as error:  # pickle, zipfile and torch each have errors of their own
            raise InputError(
                f"Cannot read {weights} as the weights of VGG-11 ({type(error).__name__}). "
                "Give torchvision's file for vgg11, not for vgg11_bn."
            ) from error
    return network


def classifier_examples(cases: Sequence[Case]) -> tuple[list[Tensor], list[Tensor]]:
    """The other slices and the L3 slices of every case that has its levels marked."""
    examples: tuple[list[Tensor], list[Tensor]] = [], []
    for case in cases:
        if levels := case.levels():
            scan = Scan(case.volume())
            reach = max(L3_REACH_MM / scan.coarse.spacing_mm[0], 0.5)
            for k in range(len(scan.coarse.hu)):
                is_l3 = "L3" in levels and abs(k - scan.to_coarse(levels["L3"])) <= reach
                examples[is_l3].append(torch.from_numpy(whole_slice(scan, k)).short())
    if not all(examples):
        raise InputError(
            'The paper\'s recipe needs whole scans with L3 marked. Add levels.json: {"slice": {"L3": 49}}.'
        )
    return examples


def train_stages(
    cases: Sequence[Case], weights: PathLike | None, steps: int, checkpoints: Path, progress: Progress = silent
) -> list[Stage]:
    """Both networks, each from all the cases."""
    progress(0, "Reading the cases")
    classifier, slices = new_classifier(weights), classifier_examples(cases)
    labelled = [example for _, example in slice_examples(cases, part(progress, 0, 0.01))]
    if not labelled:
        raise InputError("No composition file labels any voxel. Check that they are not empty.")
    segmenter = segmentation.train(
        segmentation.new_network(paper=True),
        labelled,
        steps,
        checkpoint=checkpoints / "segmenter.pt",
        progress=part(progress, 0.01, 0.1),
    )

    def loss(network: nn.Module, rng: Generator) -> Tensor:
        answers = torch.arange(BATCH) % 2
        images = [_turned(rng, slices[answer][rng.integers(len(slices[answer]))]) for answer in answers]
        return functional.cross_entropy(network(torch.stack(images)), answers)

    fit(classifier, loss, steps, checkpoint=checkpoints / "classifier.pt", rate=RATE, progress=part(progress, 0.1, 1))
    onnx = export(nn.Sequential(classifier, nn.Softmax(1)), 1, SIDE)
    return [network_stage(segmenter, "anatomy"), replace(network_stage(onnx, "levels"), settings=CLASSIFIER)]


def _turned(rng: Generator, image: Tensor) -> Tensor:
    """Rotated, and flipped either way."""
    image = look(image.float(), random_view(rng, (SIDE, SIDE), 10) + (SIDE - 1) / 2)
    return image.flip(1) if rng.random() < 0.5 else image
