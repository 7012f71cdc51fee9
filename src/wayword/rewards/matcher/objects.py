"""Soft discretisation (Huang et al. 2023, appendix G.2): describe a frame by its objects."""

from collections.abc import Sequence

import numpy as np

from wayword.common.arrays import Floats
from wayword.common.errors import require, user_code_error
from wayword.common.plugins import load_plugin
from wayword.rewards.matcher.pairs import Picture
from wayword.rewards.matcher.pictures import resize_to_screen

CLASSES = 16
"""A detector's classes are from 0 to 15, and class 0 is the player."""

OBJECT_WIDTH = 4 + 5 * CLASSES

_SCREEN_CENTRE = np.array([80, 120])
_SCALES = np.array([80.0, 80.0, 12.0, 12.0])
"""The player's position is given at two scales, so that a move of a few pixels stands out too."""

_NEAR, _FAR = 6, 24
"""Nearness is `exp(-distance / scale)`, for each of these two scales in pixels."""


def object_features(boxes: Floats) -> Floats:
    """Turn boxes `[N, K, 6]` from `Detector.detect` into features `[N, OBJECT_WIDTH]`.

    The features start with the player's position. Then, for each class, come the confidence, the
    nearness and the direction of the object nearest to the player.
    """
    box_confidence, box_class = boxes[:, None, :, 4], boxes[:, None, :, 5]
    confidence = box_confidence * (box_class == np.arange(CLASSES)[:, None])  # [N, CLASSES, K]
    player = np.take_along_axis(boxes, confidence[:, :1].argmax(axis=2)[..., None], axis=1)
    low, high = boxes[..., :2], boxes[..., 2:4]  # The top left and the bottom right corners.
    player_low, player_high = player[..., :2], player[..., 2:4]
    distance = np.maximum(np.maximum(low - player_high, player_low - high).max(axis=2), 0)
    offset = (low + high - player_low - player_high) / 2
    nearness = np.exp(-distance[..., None] / [_NEAR, _FAR])
    features = np.concatenate(
        [np.ones_like(offset[..., :1]), nearness, np.tanh(offset / _FAR)], axis=2
    )
    nearest = np.where(confidence > 0, distance[:, None], np.inf).argmin(axis=2)[..., None]
    chosen = np.take_along_axis(features, nearest, 1) * np.take_along_axis(confidence, nearest, 2)
    position = np.tile((player_low + player_high)[:, 0] / 2 - _SCREEN_CENTRE, 2) / _SCALES
    has_player = chosen[:, 0, :1] > 0
    return np.hstack([position * has_player, chosen.reshape(len(boxes), -1)])


def run_user_detector(name: str, frames: Sequence[Picture]) -> Floats:
    """Call a user's detector, and return its boxes padded with zeros to `[N, K, 6]`.

    The detector takes frames `[N, 210, 160, 3]`, and returns one array of boxes for each frame.
    """
    detect, screens = load_plugin(name), np.array([resize_to_screen(frame) for frame in frames])
    try:
        rows = [np.asarray(row, dtype=np.float64) for row in detect(screens)]
    except Exception as error:
        raise user_code_error(f"{name}:", error) from error
    require(
        len(rows) == len(frames) and all(row.shape[1:] == (6,) or not row.size for row in rows),
        f"{name}: for each frame it must return boxes [K, 6]: left, top, right, bottom, "
        "confidence and class",
    )
    boxes = np.zeros((len(rows), max(1, *map(len, rows)), 6))
    for number, row in enumerate(rows):
        boxes[number, : len(row)] = row.reshape(-1, 6)
    require(np.isfinite(boxes).all(), f"{name}: returned NaN or infinity")
    require(
        np.isin(boxes[..., 5], range(CLASSES)).all(),
        f"{name}: a class must be a whole number from 0, the player, to {CLASSES - 1}",
    )
    return boxes
