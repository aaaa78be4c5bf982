"""A picture of what the window classifier saw: the panels, and each one's clusters, region and histogram."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from cttissue.windows.classifier import NOT_CT, Panel

TILE, CAPTION, GAP = 240, 24, 8
ACCENT = (255, 176, 0)
CLUSTER_COLOURS = np.array([(20, 20, 40), (50, 110, 190), (90, 200, 150), (250, 245, 225)], np.uint8)


def draw_panels(figure: Image.Image, panels: Sequence[Panel]) -> Image.Image:
    """The figure with its numbered boxes, above a row of four tiles for each panel."""
    width, step = 4 * (TILE + GAP) + GAP, TILE + CAPTION + GAP
    overview = _fitted(figure, (width - 2 * GAP, 2 * TILE)).convert("RGB")
    draw = ImageDraw.Draw(overview)
    for number, panel in enumerate(panels, 1):
        left, top, right, bottom = np.array(panel.box) * (overview.size * 2) / (figure.size * 2)
        draw.rectangle((left, top, max(left, right - 1), max(top, bottom - 1)), outline=ACCENT, width=2)
        draw.text((right - 6, top + 4), str(number), ACCENT, anchor="ra", font_size=20, stroke_width=2, stroke_fill=0)

    sheet = Image.new("RGB", (width, overview.height + 2 * GAP + step * len(panels)), "white")
    sheet.paste(overview, ((width - overview.width) // 2, GAP))
    draw = ImageDraw.Draw(sheet)
    for index, panel in enumerate(panels):
        for column, (caption, tile) in enumerate(_tiles(index + 1, panel).items()):
            left, top = GAP + column * (TILE + GAP), overview.height + 2 * GAP + index * step
            draw.text((left, top + 3), caption, "black", font_size=15)
            sheet.paste(_fitted(tile, (TILE, TILE)), (left, top + CAPTION))
    return sheet


def _fitted(picture: Image.Image, size: tuple[int, int]) -> Image.Image:
    scale = min(np.divide(size, picture.size))
    return picture.resize((max(1, round(picture.width * scale)), max(1, round(picture.height * scale))))


def _tiles(number: int, panel: Panel) -> dict[str, Image.Image]:
    tiles = {f"{number}: {panel.window}, confidence {panel.confidence:.2f}": panel.picture}
    if panel.window == NOT_CT:
        return tiles
    found = panel.soft_tissue
    grey = found.grey[..., None]
    tinted = grey // 2 + np.array(ACCENT, np.uint8) // 2
    return tiles | {
        f"Four clusters, by {panel.clustering}": Image.fromarray(CLUSTER_COLOURS[found.clusters]),
        "Soft-tissue region": Image.fromarray(np.where(found.region[..., None], tinted, grey)),
        "Its histogram, black to white": _histogram(found.histogram),
    }


def _histogram(shares: np.ndarray) -> Image.Image:
    bars = np.linspace(1.05, 0, 240, endpoint=False)[:, None] * shares.max() < shares
    scale = np.tile(np.arange(256), (14, 1))
    return ImageOps.expand(Image.fromarray(np.vstack([np.where(bars, 60, 245), scale]).astype(np.uint8)), 1, "grey")
