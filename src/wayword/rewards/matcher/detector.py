"""A small centre-based object detector, trained on boxes read from the emulator's memory."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from wayword.common.arrays import Arrays, Floats
from wayword.envs.montezuma.things import THINGS, Box
from wayword.rewards.matcher.fitting import fit
from wayword.rewards.matcher.pictures import SHRINK, SIDE, TOP

MAX_BOXES = 12
MIN_CONFIDENCE = 0.3
"""A box with less confidence than this is not reported."""

_CELL_PIXELS = 4 * SHRINK
_CELLS = SIDE // _CELL_PIXELS
_BATCH_SIZE, _LEARNING_RATE = 24, 1e-2
_MIN_IOU = 0.5
"""A detected box is correct if its intersection over union (IoU) is at least this."""

_CENTRE_WEIGHT, _BOX_WEIGHT = 4, 4
"""The loss weights of the few grid cells that hold an object's centre, and of box regression."""


class Detector(nn.Module):
    """Predict for each grid cell and class whether an object is centred there, and its box."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(3, 16, 4, stride=2, padding=1),
            nn.ReLU(),
            nn.Conv2d(16, 24, 4, stride=2, padding=1),
            nn.ReLU(),
            nn.Conv2d(24, 24, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(24, 24, 3, padding=2, dilation=2),
            nn.ReLU(),
        )
        self.centres, self.shapes = nn.Conv2d(24, len(THINGS), 1), nn.Conv2d(24, 4 * len(THINGS), 1)
        for weight in (weight for weight in self.layers.parameters() if weight.ndim > 1):
            nn.init.kaiming_normal_(weight)
        nn.init.constant_(self.centres.get_parameter("bias"), -5.0)

    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        """Return logits `[N, classes, rows, columns]`, and box offsets and log sizes `[..., 4]`."""
        hidden = self.layers(pictures / 128)
        return self.centres(hidden), self.shapes(hidden).unflatten(1, (-1, 4)).movedim(2, 4)

    def detect(self, pictures: Tensor) -> Floats:
        """Return the detected boxes, `[N, MAX_BOXES, 6]`.

        A box is its left, top, right and bottom in screen pixels, its confidence and its class.
        """
        logits, shapes = self(pictures)
        peaks = logits.sigmoid() * (logits == F.max_pool2d(logits, 3, 1, 1))
        confidence, index = peaks.flatten(1).topk(MAX_BOXES)
        shift, size = shapes.flatten(1, 3).take_along_dim(index[..., None], 1).chunk(2, dim=2)
        cell = torch.stack([index % _CELLS, index // _CELLS % _CELLS], dim=2)
        centre = _CELL_PIXELS * (cell + 0.5 + shift) + shift.new_tensor([0, TOP])
        half_size = _CELL_PIXELS * size.clamp(max=4).exp() / 2
        confidence = confidence * (confidence >= MIN_CONFIDENCE)
        confidence_and_class = torch.stack([confidence, index // _CELLS**2], dim=2)
        boxes = torch.cat([centre - half_size, centre + half_size, confidence_and_class], dim=2)
        return boxes.cpu().double().numpy()


def trained_detector(
    pictures: Tensor, boxes: Sequence[Sequence[Box]], updates: int, seed: int, device: torch.device
) -> Arrays:
    """Train a detector on images and their boxes, and return its weights."""
    detector = Detector().to(device)

    def loss(rng: np.random.Generator) -> Tensor:
        rows = rng.integers(len(pictures), size=_BATCH_SIZE)
        logits, shapes = detector(pictures[torch.from_numpy(rows)].to(device))
        # Each row holds the image's index in the batch, the class, left, top, right and bottom.
        labels = torch.tensor([(n, *box[:5]) for n, row in enumerate(rows) for box in boxes[row]])
        image, classes, corners = labels[:, 0], labels[:, 1], labels[:, 2:].chunk(2, dim=1)
        low, high = ((corner - torch.tensor([0, TOP])) / _CELL_PIXELS for corner in corners)
        centre = ((low + high) / 2).clamp(0, _CELLS - 1e-3)
        centre_cells = image, classes, centre[:, 1].long(), centre[:, 0].long()
        is_centre = torch.zeros_like(logits).index_put(centre_cells, logits.new_ones(()))
        shape = torch.cat([centre.frac() - 0.5, (high - low).log()], dim=1).to(device)
        errors = F.binary_cross_entropy_with_logits(logits, is_centre, reduction="none")
        errors = errors * (1 + (_CENTRE_WEIGHT - 1) * is_centre)
        return errors.sum() / len(labels) + _BOX_WEIGHT * F.l1_loss(shapes[centre_cells], shape)

    return fit("detector", detector, loss, _LEARNING_RATE, updates, seed)


def detection_scores(all_predictions: Floats, boxes: Sequence[Sequence[Box]]) -> dict[str, float]:
    """Return precision and recall in percent. A box must match a true box of its own class."""
    correct, players_found = 0, 0  # The player is the first of each frame's true boxes.
    for predictions, truths in zip(all_predictions, boxes, strict=True):
        confidence, true = predictions[:, 4], np.array(truths, dtype=np.float64)
        detected = predictions[confidence > 0]
        is_same_class = true[:, :1] == detected[:, 5]
        iou = _iou(true[:, None, 1:5], detected[:, :4]) * is_same_class
        is_found = (iou >= _MIN_IOU).any(axis=1)
        correct, players_found = correct + int(is_found.sum()), players_found + int(is_found[0])
    return {
        "frames": len(boxes),
        "precision": 100 * correct / max(int((all_predictions[..., 4] > 0).sum()), 1),
        "recall": 100 * correct / sum(map(len, boxes)),
        "player_recall": 100 * players_found / len(boxes),
    }


def _iou(first: Floats, second: Floats) -> Floats:
    low = np.maximum(first[..., :2], second[..., :2])
    high = np.minimum(first[..., 2:], second[..., 2:])
    overlap = np.maximum(high - low, 0).prod(axis=-1)
    areas = [(box[..., 2:] - box[..., :2]).prod(axis=-1) for box in (first, second)]
    iou: Floats = overlap / (areas[0] + areas[1] - overlap)
    return iou
