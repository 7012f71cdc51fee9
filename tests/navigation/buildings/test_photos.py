"""Reading a photo as an upright RGB image."""

import numpy as np
from PIL import ExifTags, Image

from wayword.navigation.buildings.photos import open_photo


def test_a_16_bit_photo_is_scaled_and_turned_upright(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # The camera was turned a quarter clockwise.
    Image.fromarray(np.array([[0, 4000]], np.uint16)).save(tmp_path / "a.png", exif=exif)
    assert np.asarray(open_photo(tmp_path / "a.png")).tolist() == [[[0] * 3], [[255] * 3]]
