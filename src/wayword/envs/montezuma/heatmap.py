"""A heatmap of where an agent went in a room of Montezuma's Revenge."""

from pathlib import Path

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from scipy.ndimage import maximum_filter

from wayword.common.arrays import Ints
from wayword.common.pages.figures import save_figure
from wayword.envs.montezuma.emulator import Emulator
from wayword.envs.montezuma.rooms import ROOMS, on_screen
from wayword.envs.montezuma.task_file import Instruction

_TOP_OF_ROOM = 45
_PIXEL_ASPECT = 0.6  # The Atari's pixels are wider than they are tall.


def draw_heatmap(instruction: Instruction, visits: Ints, out: Path) -> None:
    """Draw the visit counts `visits[x, y]` over the room, and mark each instruction step's goal."""
    picture = Emulator(ROOMS[instruction.room]).picture
    counts = np.zeros(picture.shape[:2])
    x, y = np.nonzero(visits)
    np.add.at(counts, on_screen(x, y), visits[x, y])
    figure = Figure(figsize=(7.5, 4.4), layout="constrained")
    axes = figure.subplots()
    axes.imshow(picture // 2, aspect=_PIXEL_ASPECT)
    thickened = np.ma.masked_equal(maximum_filter(counts, (3, 2)), 0)
    norm = LogNorm(0.2, max(counts.max(), 2))
    heat = axes.imshow(thickened, cmap="inferno", norm=norm, aspect=_PIXEL_ASPECT)
    for number, step in enumerate(instruction.steps, start=1):
        if step.place:
            row, column = map(int, on_screen(*np.array(step.place, dtype=np.int64)))
            box = {"boxstyle": "circle", "facecolor": "white", "alpha": 0.8}
            axes.text(column, row - 14, str(number), ha="center", va="center", bbox=box)
    axes.set(ylim=(len(picture) - 10, _TOP_OF_ROOM), xticks=[], yticks=[])
    axes.set_title(f"Where the agent went in {instruction.room.upper()}")
    figure.colorbar(heat, label="steps", shrink=0.8)
    save_figure(figure, out)
