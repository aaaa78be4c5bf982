"""``cttissue demo``: the shipped models on a synthetic torso, by the same path as any scan."""

from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from cttissue.files import PathLike, check_writable, whole_file
from cttissue.imaging.phantom import Phantom, torso_phantom
from cttissue.imaging.writing import write_scan
from cttissue.l3.result import L3Result
from cttissue.progress import Progress, part, silent
from cttissue.reports.l3 import OVERVIEW, measure_l3
from cttissue.reports.pictures import AMBER, Page, save_picture, slice_picture
from cttissue.reports.tissues import TissueResult, label_tissues
from cttissue.reports.windows import WindowRow, classify_windows

SYNTHETIC = "This torso is synthetic: code drew it. It shows what the program does, not how accurate it is."


@dataclass(frozen=True)
class Demo:
    """What the demo found, and its picture."""

    tissues: TissueResult
    l3: L3Result
    windows: list[WindowRow]
    picture: Path

    def __str__(self) -> str:
        windows = ", ".join(f"{row.window} ({row.confidence:.2f})" for row in self.windows)
        return (
            f"{SYNTHETIC}\n\n{self.tissues}\n\n{self.l3}\n\n"
            f"Windows of the panels in {self.windows[0].file}: {windows}\n\nLook at {self.picture}\n\n"
            "To run your own scan (a DICOM folder, or a NIfTI, NRRD or MetaImage file):\n"
            "  cttissue tissues SCAN -o labels.nii.gz\n"
            "  cttissue l3 SCAN -o l3-results --height-cm 170 --sex F\n"
            "To tell the windows of your own figures:\n"
            "  cttissue window FOLDER -o windows.csv"
        )


def demo(output: PathLike = "cttissue-demo", *, progress: Progress = silent) -> Demo:
    """Write a synthetic scan to a folder, label its tissues, measure it at L3, and draw both in ``demo.png``.

    Three of its slices also make a figure, whose windows are told.
    """
    folder = Path(output)
    picture, scan = check_writable(folder / "demo.png"), folder / "synthetic-torso.nii.gz"
    progress(0.0, "Drawing a synthetic torso")
    phantom = torso_phantom()
    write_scan(phantom.volume, scan)
    tissues = label_tissues(scan, folder / "tissues.nii.gz", progress=part(progress, 0.1, 0.7))
    l3 = measure_l3(scan, folder / "l3", height_cm=176, weight_kg=78, sex="M", progress=part(progress, 0.7, 1))
    with Image.open(folder / "tissues_overview.png") as upper, Image.open(folder / "l3" / OVERVIEW) as lower:
        page = Page(upper.width, 50 + upper.height + lower.height)
        page.text(upper.width / 2, 28, SYNTHETIC, 22, AMBER, "mm")
        page.place(upper, (upper.width // 2, 50 + upper.height // 2))
        page.place(lower, (upper.width // 2, 50 + upper.height + lower.height // 2))
    with whole_file(picture) as scratch:
        save_picture(page.image, scratch)
    with whole_file(figure := folder / "figure.png") as scratch:
        save_picture(_figure(phantom), scratch)
    return Demo(tissues, l3, classify_windows(figure, folder / "windows.csv", draw=folder), picture)


def _figure(phantom: Phantom) -> Image.Image:
    """As in an article: the soft-tissue, bone and lung windows side by side, with white gutters."""
    hu, abdomen = phantom.volume.hu, round(phantom.levels["L3"])
    views = (hu[abdomen], (-160, 240)), (hu[abdomen], (-500, 1300)), (hu[-len(hu) // 7], (-1350, 150))
    panels = [slice_picture(plane, (1, 1), (400, 400), window_hu=window) for plane, window in views]
    figure = Image.new("RGB", (3 * panels[0].width + 20, panels[0].height), "white")
    for index, panel in enumerate(panels):
        figure.paste(panel, (index * (panel.width + 10), 0))
    return figure
