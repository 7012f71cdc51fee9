"""Open a photo that is given as a path, bytes, a PIL image or an array."""

from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from os import PathLike

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from wayword.common.errors import InputError, require

Photo = str | PathLike[str] | bytes | Image.Image | NDArray[np.uint8]

_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "PPM", "GIF")


def open_photo(photo: Photo) -> Image.Image:
    """Return a photo as an RGB image, rotated upright according to its EXIF orientation."""
    if isinstance(photo, np.ndarray):
        require(
            photo.dtype == np.uint8 and photo.ndim > 1 and photo.shape[2:] in ((), (3,), (4,)),
            f"a photo's array must be uint8 [height, width, 3], not {photo.dtype} {photo.shape}",
        )
        photo = Image.fromarray(photo)
    if isinstance(photo, Image.Image):
        return _upright(photo)
    with open_image_file(photo) as image:
        return _upright(image)


@contextmanager
def open_image_file(photo: str | PathLike[str] | bytes) -> Iterator[Image.Image]:
    """Open an image file, reading only its header, and report any failure as `InputError`."""
    name = "the photo" if isinstance(photo, bytes) else f"the photo {photo}"
    source = BytesIO(photo) if isinstance(photo, bytes) else photo
    try:
        with Image.open(source, formats=_FORMATS) as file:
            yield file
    except FileNotFoundError:
        raise InputError(f"{name} is missing") from None
    except UnidentifiedImageError:
        raise InputError(f"{name} cannot be read; save it as JPEG or PNG") from None
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{name} cannot be read ({error})") from None


def _upright(image: Image.Image) -> Image.Image:
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I;16"):  # Pillow would clip 16-bit pixels to white.
        pixels = np.asarray(image, dtype=np.float64)
        image = Image.fromarray((pixels * 255 / max(pixels.max(), 1)).astype(np.uint8))
    return image.convert("RGB")
