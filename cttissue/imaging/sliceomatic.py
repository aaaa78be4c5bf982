"""sliceOmatic ``.tag`` files: a text header, a form feed, and a byte a pixel."""

import re
from pathlib import Path

import numpy as np

from cttissue.errors import InputError
from cttissue.imaging.stored import StoredImage, check_size

CUSTOMARY_TAGS = {1: "muscle", 2: "imat", 5: "vat", 7: "sat"}
"""The values of the Alberta protocol. The file itself names nothing."""
_HEADER_BYTES = 1 << 16


def read_tag(path: Path) -> StoredImage:
    """Open a ``.tag`` file. Its fields name the customary values as a Slicer segmentation would."""
    with path.open("rb") as file:
        text = file.read(_HEADER_BYTES).partition(b"\f")[0]
    header = dict(re.findall(r"(\w+):[ \t]*([^\s,]+)", re.sub(r"\*.*", "", text.decode("latin-1").lower())))
    try:
        shape = (int(header.get("z", 1)), int(header["y"]), int(header["x"]))
        origin, across, down = (
            np.array([float(header[f"{key}_{axis}"]) for axis in "xyz"]) for key in ("org", "dir_h", "dir_v")
        )
        spacing = [float(header["inc_x"]), float(header["inc_y"]), float(header.get("epais", 1)) or 1.0]
    except (KeyError, ValueError):
        raise InputError(
            "Its header lacks the size or position of a sliceOmatic .tag file. Save it again from sliceOmatic."
        ) from None
    check_size(shape)
    if header.get("type", "byte") != "byte" or path.stat().st_size - len(text) - 1 != np.prod(shape):
        raise InputError(
            "It does not hold one byte for each pixel, so it is cut short, encrypted (as by ABACS+) or of 16-bit tags. "
            "Save it again from sliceOmatic, with 8-bit tags."
        )
    affine = np.eye(4)
    affine[:3, :3], affine[:3, 3] = np.column_stack([across, down, np.cross(across, down)]) * spacing, origin
    fields: dict[str, str] = {}
    for value, name in CUSTOMARY_TAGS.items():
        fields |= {f"Segment{value}_Name": name, f"Segment{value}_LabelValue": str(value)}
    return StoredImage.of(np.fromfile(path, np.uint8, offset=len(text) + 1).reshape(shape), affine, fields)
