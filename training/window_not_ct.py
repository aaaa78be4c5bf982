"""Pictures that are no CT slice: drawn charts, text and patterns, and the free photographs of scikit-image."""

import string
from collections.abc import Iterator

import numpy as np
import skimage.data
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image, ImageDraw, ImageFilter, ImageOps
from sklearn.datasets import load_sample_image

from cttissue.windows.variants import cropped

PHOTOGRAPHS = (
    *("astronaut", "brick", "camera", "cat", "cell", "clock", "coffee", "coins", "grass", "gravel"),
    *("hubble_deep_field", "immunohistochemistry", "retina", "rocket", "text", "china.jpg", "flower.jpg"),
)
CHARTS = ("plot", "bar", "scatter", "hist", "pie", "boxplot", "imshow", "contourf")


def not_ct_pictures(random: np.random.Generator) -> Iterator[tuple[str, str, Image.Image]]:
    """Each picture with its kind and source. Half lose their colour, so that texture too is learnt."""
    for source, picture in _pictures(random):
        picture = picture.convert("L") if random.random() < 0.5 else picture
        photograph = "grey photographs" if picture.mode == "L" else "colour photographs"
        yield photograph if source in PHOTOGRAPHS else "charts, text and patterns", source, picture


def _pictures(random: np.random.Generator) -> Iterator[tuple[str, Image.Image]]:
    for name in PHOTOGRAPHS:
        whole = Image.fromarray(load_sample_image(name) if "." in name else getattr(skimage.data, name)())
        whole.thumbnail((640, 640))
        bands = len(whole.getbands())
        for most in np.linspace(0, 0.4, 30):
            part = cropped(whole, most, random)
            swapped = Image.merge(part.mode, [part.getchannel(int(band)) for band in random.permutation(bands)])
            yield name, swapped if random.random() < 0.3 else part
    for kind in CHARTS:
        for _ in range(10):
            chart = _chart(kind, random)
            yield from ((kind, picture) for picture in (chart, chart, ImageOps.invert(chart)))
    for draw in (_page, _diagram, _clouds, _heap):
        yield from ((draw.__name__, draw(random)) for _ in range(40))


def _chart(kind: str, random: np.random.Generator) -> Image.Image:
    figure = Figure(figsize=tuple(random.uniform(3, 7, 2)), dpi=80)
    axes = figure.add_subplot(title="Outcome by group", facecolor=random.choice(["white", "white", "0.9"]))
    count = random.integers(3, 12)
    table = random.normal(size=(count * 3, count)).cumsum(axis=0)
    arguments: dict[str, tuple] = {
        "bar": (range(count), abs(table[-1])),
        "scatter": tuple(random.normal(size=(2, count * 20))),
        "hist": (table.ravel(), count * 3),
        "pie": (abs(table[-1]),),
    }
    getattr(axes, kind)(*arguments.get(kind, (table,)))
    axes.grid(random.random() < 0.3)
    (canvas := FigureCanvasAgg(figure)).draw()
    return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")


def _words(count: int, random: np.random.Generator) -> str:
    return "".join(random.choice(list(string.ascii_lowercase + string.digits + " " * 8), count))


def _page(random: np.random.Generator) -> Image.Image:
    page, size = Image.new("L", (320, 320), 255), int(random.uniform(9, 40))
    ImageDraw.Draw(page).text(
        (8, 8), "\n".join(_words(500 // size, random) for _ in range(260 // size)), font_size=size
    )
    return ImageOps.invert(page) if random.random() < 0.3 else page


def _diagram(random: np.random.Generator) -> Image.Image:
    draw = ImageDraw.Draw(diagram := Image.new("RGB", (320, 320), str(random.choice(["white", "white", "black"]))))
    for _ in range(random.integers(2, 9)):
        corner = random.uniform(0, 240, 2)
        box = [*corner, *(corner + random.uniform(30, 130, 2))]
        draw.line([*corner, *random.uniform(0, 320, 2)], "grey", 2)
        (draw.rectangle if random.random() < 0.7 else draw.ellipse)(box, tuple(random.integers(60, 256, 3)), "black")
        draw.text(tuple(corner + 8), _words(8, random), "black")
    return diagram


def _clouds(random: np.random.Generator) -> Image.Image:
    """From a smooth gradient to plain noise."""
    side = int(2 ** random.uniform(1, 8.5))
    noise = Image.fromarray(random.integers(0, 256, (side, side, 3), np.uint8))
    return noise.resize((320, 320), Image.Resampling.BICUBIC)


def _heap(random: np.random.Generator) -> Image.Image:
    """Shaded shapes of all sizes that hide each other, which have the statistics of a natural scene."""
    draw = ImageDraw.Draw(heap := _clouds(random))
    for radius in np.minimum(4 / random.random(random.integers(30, 500)), 110):
        shape = (*random.uniform(0, 320, 2), radius), int(random.integers(3, 9)), random.uniform(0, 360)
        draw.regular_polygon(*shape, fill=tuple((random.uniform(0, 255) + random.normal(0, 25, 3)).astype(int)))
    return Image.blend(heap, _clouds(random), 0.25).filter(ImageFilter.GaussianBlur(random.uniform(0, 1.5)))
