"""What an agent sees from a viewpoint: captions, image features, or nothing."""

from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from wayword.arrays import Ints, Strings

ViewKind = Literal["captions", "features", "none"]


class Features(Protocol):
    """Image features for the viewpoints of one graph."""

    @property
    def width(self) -> int:
        """Numbers in one view's vector."""

    def look(self, viewpoint: Ints, view: Ints) -> NDArray[np.float32]:
        """`[..., K, width]`: the vectors of the views `[..., K]` from the viewpoints `[...]`."""


@dataclass(frozen=True, eq=False)
class Views:
    """The views from each viewpoint of one graph. With no arguments, the agent is blind.

    Attributes:
        captions: `[V, 8]` strings, one for each sector.
        features: Image features.
        fingerprint: Changes when the content does.
    """

    captions: Strings | None = None
    features: Features | None = None
    fingerprint: str = ""

    @property
    def kind(self) -> ViewKind:
        """Which of the three this is."""
        if self.captions is not None:
            return "captions"
        return "none" if self.features is None else "features"

    @property
    def width(self) -> int:
        """The width of the image features, or 0."""
        return 0 if self.features is None else self.features.width

    def look(self, viewpoint: Ints, view: Ints) -> NDArray[np.float32] | None:
        """`Features.look`, or `None` if there are no image features."""
        return None if self.features is None else self.features.look(viewpoint, view)
