"""``cttissue demo``: both shipped models on a synthetic torso, by the same path as any scan."""

from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from cttissue.files import PathLike, check_writable, whole_file
from cttissue.imaging.phantom import torso_phantom
from cttissue.imaging.writing import write_scan
from cttissue.l3.result import L3Result
from cttissue.progress import Progress, part, silent
from cttissue.reports.l3 import OVERVIEW, measure_l3
from cttissue.reports.pictures import AMBER, Page, save_picture
from cttissue.reports.tissues import TissueResult, label_tissues

SYNTHETIC = "This torso is synthetic: code drew it. It shows what the program does, not how accurate it is."


@dataclass(frozen=True)
class Demo:
    """What the demo found, and its picture."""

    tissues: TissueResult
    l3: L3Result
    picture: Path

    def __str__(self) -> str:
        return (
            f"{SYNTHETIC}\n\n{self.tissues}\n\n{self.l3}\n\nLook at {self.picture}\n\n"
            "To run your own scan (a DICOM folder, or a NIfTI, NRRD or MetaImage file):\n"
            "  cttissue tissues SCAN -o labels.nii.gz\n"
            "  cttissue l3 SCAN -o l3-results --height-cm 170 --sex F"
        )


def demo(output: PathLike = "cttissue-demo", *, progress: Progress = silent) -> Demo:
    """Write a synthetic scan to a folder, label its tissues, measure it at L3, and draw both in ``demo.png``."""
    folder = Path(output)
    picture, scan = check_writable(folder / "demo.png"), folder / "synthetic-torso.nii.gz"
    progress(0.0, "Drawing a synthetic torso")
    write_scan(torso_phantom().volume, scan)
    tissues = label_tissues(scan, folder / "tissues.nii.gz", progress=part(progress, 0.1, 0.7))
    l3 = measure_l3(scan, folder / "l3", height_cm=176, weight_kg=78, sex="M", progress=part(progress, 0.7, 1))
    with Image.open(folder / "tissues_overview.png") as upper, Image.open(folder / "l3" / OVERVIEW) as lower:
        page = Page(upper.width, 50 + upper.height + lower.height)
        page.text(upper.width / 2, 28, SYNTHETIC, 22, AMBER, "mm")
        page.place(upper, (upper.width // 2, 50 + upper.height // 2))
        page.place(lower, (upper.width // 2, 50 + upper.height + lower.height // 2))
    with whole_file(picture) as scratch:
        save_picture(page.image, scratch)
    return Demo(tissues, l3, picture)
