import numpy as np
import pytest
from PIL import Image

from cttissue import InputError
from cttissue.windows.pictures import as_picture, read_picture

GREY = np.random.default_rng(0).integers(0, 256, (40, 60), np.uint8)
PICTURE = Image.fromarray(GREY)


def turned_by_exif(path):
    exif = Image.Exif()
    exif[0x0112] = 6  # to be shown turned a quarter clockwise
    Image.fromarray(np.rot90(GREY)).save(path, exif=exif)


FORMS = {
    "colour.png": PICTURE.convert("RGB").save,
    "alpha.png": PICTURE.convert("RGBA").save,
    "grey-alpha.png": PICTURE.convert("LA").save,
    "palette.gif": PICTURE.save,
    "bitmap.bmp": PICTURE.save,
    "cmyk.tif": PICTURE.convert("CMYK").save,
    "lossless.webp": lambda path: PICTURE.save(path, lossless=True),
    "16-bit.png": Image.fromarray(GREY.astype(np.uint16) * 257).save,
    "big-endian.tif": Image.fromarray((GREY.astype(np.uint16) * 257).astype(">u2")).save,
    "12-bit.tif": Image.fromarray(np.rint(GREY / 255 * 4095).astype(np.uint16)).save,
    "float.tif": Image.fromarray(GREY / np.float32(255)).save,
    "overshoot.tif": Image.fromarray(np.where(GREY == 255, 1.1, GREY / 255).astype(np.float32)).save,
    "turned.png": turned_by_exif,
    "turned.tif": turned_by_exif,
    "misnamed.jpg": lambda path: PICTURE.save(path, "PNG"),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_of_file_gives_the_same_pixels(name, tmp_path):
    FORMS[name](tmp_path / name)
    np.testing.assert_array_equal(read_picture(tmp_path / name).convert("L"), GREY)


def test_what_is_transparent_is_air():
    assert np.asarray(as_picture(np.full((4, 4, 4), (255, 255, 255, 0), np.uint8))).max() == 0


@pytest.mark.parametrize(
    ("pixels", "cause"),
    [(np.full((9, 9), -1000), "Hounsfield"), (np.zeros((9, 9, 9)), "not a picture"), (np.zeros((0, 9)), "shape")],
)
def test_arrays_that_are_no_picture_are_refused(pixels, cause):
    with pytest.raises(InputError, match=cause):
        as_picture(pixels)
