"""Draw the icons, in the colours of the classes: ``python -m extension.icons``."""

from pathlib import Path

from PIL import Image, ImageDraw

from cttissue.classes import COMPOSITION, TISSUES
from extension.archive import MODULES, NAME, ROOT

SIZE = 128
OVERSAMPLING = 8
BACKGROUND = (24, 28, 36)
COLOURS = {label.name: label.colour for label in (*TISSUES, *COMPOSITION)}

Ellipse = tuple[str, int, int, int, int]
"""A colour, then the centre and the two radii in pixels. One that is off the midline is drawn on both sides."""

CHEST: tuple[Ellipse, ...] = (
    ("fat", 64, 64, 58, 47), ("muscle", 64, 64, 51, 40), ("lung", 40, 64, 19, 27), ("organ", 64, 52, 17, 17),
    ("blood", 64, 52, 9, 9), ("bone", 64, 86, 10, 10),
)  # fmt: skip
ABDOMEN: tuple[Ellipse, ...] = (
    ("sat", 64, 64, 58, 47), ("muscle", 64, 63, 48, 37), ("vat", 64, 57, 40, 25), ("muscle", 44, 74, 9, 10),
    ("muscle", 47, 91, 16, 10), ("imat", 45, 92, 6, 3), ("bone", 64, 74, 13, 11), ("bone", 64, 90, 4, 10),
)  # fmt: skip


def draw_icon(module: str) -> Image.Image:
    """A module's icon. The window classifier's is the chest in a soft-tissue window beside a bone window."""
    if module != "WindowClassifier":
        return _section(ABDOMEN if module == "L3Composition" else CHEST, COLOURS)
    soft = {"fat": 85, "muscle": 150, "lung": 10, "organ": 175, "blood": 230, "bone": 255}
    bone = {"fat": 60, "muscle": 72, "lung": 25, "organ": 76, "blood": 95, "bone": 245}
    icon, right = (_section(CHEST, {name: (v, v, v) for name, v in greys.items()}) for greys in (soft, bone))
    icon.paste(right.crop((SIZE // 2, 0, SIZE, SIZE)), (SIZE // 2, 0))
    ImageDraw.Draw(icon).rectangle((SIZE // 2 - 2, 8, SIZE // 2 + 1, SIZE - 9), COLOURS["fat"])
    return icon


def _section(ellipses: tuple[Ellipse, ...], colours: dict[str, tuple[int, int, int]]) -> Image.Image:
    image = Image.new("RGBA", (SIZE * OVERSAMPLING,) * 2)
    draw = ImageDraw.Draw(image)
    draw.rounded_rectangle((0, 0, *image.size), 20 * OVERSAMPLING, BACKGROUND)
    for name, x, y, across, down in ellipses:
        for middle in (x, SIZE - x):
            box = (middle - across, y - down, middle + across, y + down)
            draw.ellipse([edge * OVERSAMPLING for edge in box], colours[name])
    return image.reduce(OVERSAMPLING)


def icon_files() -> dict[Path, str]:
    """Each icon file, and the module whose picture it holds. The extension as a whole shares the first one's."""
    files = {ROOT / module / "Resources" / "Icons" / f"{module}.png": module for module in MODULES}
    return files | {ROOT / "extension" / f"{NAME}.png": MODULES[0]}


if __name__ == "__main__":
    for file, module in icon_files().items():
        file.parent.mkdir(parents=True, exist_ok=True)
        draw_icon(module).save(file, optimize=True)
