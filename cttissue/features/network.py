"""A small network's probabilities as a family of features: they bring the anatomy that filters cannot see."""

import hashlib
import os
from functools import partial

import numpy as np
from numpy.typing import NDArray

from cttissue.features.feature import Feature
from cttissue.features.islands import mend_islands
from cttissue.features.kernels import Image
from cttissue.features.scan import Plane

HEADS = {"tissues": 7, "compartments": 4}
"""The outputs of a segmenting network, in order. The first of each head is the background; the other
compartments are the wall, the subcutaneous layer and the cavity."""
CONTEXT_MM = 5.0
"""It sees a coarse slice, and those this far below and above."""
STRIDE = 16
MARGIN = 4


class Network:
    """An ONNX network from (images, slices, rows, columns) in HU to one array. Callers bring their own threads."""

    TRIAL = (3, STRIDE, STRIDE), (STRIDE, STRIDE, sum(HEADS.values()))
    """The shapes of the smallest image that a segmenting network takes, and of its answer."""

    def __init__(self, onnx: bytes, *, mirrored: bool = False) -> None:
        """With ``mirrored``, its features are the mean of its answers to a slice and to its mirror image."""
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read when onnxruntime is imported
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        self._session = onnxruntime.InferenceSession(onnx, options, providers=["CPUExecutionProvider"])
        self._mirrored = mirrored
        self.digest = hashlib.sha256(onnx).digest(), mirrored

    def __call__(self, hu: Image) -> Image:
        """Run it."""
        return self._session.run(None, {"hu": hu})[0]

    def features(self) -> list[Feature]:
        """One for each class of each head."""
        names = [f"network.{head}.{index}" for head, count in HEADS.items() for index in range(count)]
        return [Feature(name, partial(self._channel, index), coarse=True) for index, name in enumerate(names)]

    def _channel(self, index: int, plane: Plane) -> Image:
        box, percent = plane.scan.keep((self.digest, plane.k), lambda: self._segment(plane))
        background = index in (0, HEADS["tissues"])
        image = np.full(plane.grid.hu.shape[1:], 255 * background, np.float32)
        image[box] = percent[index]
        return image

    def _segment(self, plane: Plane) -> tuple[tuple[slice, ...], NDArray[np.uint8]]:
        """The box around the body, and the probabilities in it from 0 to 255."""
        body = plane.scan.coarse_body(plane.k)
        if not body.any():
            return (slice(0, 0), slice(0, 0)), np.zeros((sum(HEADS.values()), 0, 0), np.uint8)
        # A U-Net answers a shifted image a little differently. Corners on a lattice keep that out of the next slice.
        spans = (np.flatnonzero(body.any(axis)) for axis in (1, 0))
        box = tuple(slice(max(span[0] - MARGIN, 0) // STRIDE * STRIDE, span[-1] + MARGIN + 1) for span in spans)
        reach = CONTEXT_MM / plane.grid.spacing_mm[0]
        hu = np.array([plane.grid.at(plane.k + offset)[box] for offset in (-reach, 0, reach)])
        _, rows, columns = hu.shape
        padded = np.pad(hu, [(0, 0), (0, -rows % STRIDE), (0, -columns % STRIDE)], constant_values=-1000)
        shares = self(padded[None])[0]
        if self._mirrored:
            shares = (shares + self(padded[None, ..., ::-1].copy())[0, :, ::-1]) / np.float32(2)
        shares = shares[:rows, :columns].transpose(2, 0, 1).copy()
        mend_islands(shares[-3], shares[-2], shares[-1], body[box])
        return box, (shares * 255 + 0.5).astype(np.uint8)
