"""What an agent sees from a viewpoint: captions, image features, or nothing."""

from dataclasses import dataclass, field
from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from wayword.common.arrays import Ints, Strings
from wayword.common.errors import require
from wayword.common.storage.fingerprints import fingerprint
from wayword.navigation.buildings.graph import Graph

ViewKind = Literal["captions", "features", "none"]


class Features(Protocol):
    """Image features for the viewpoints of one graph."""

    @property
    def width(self) -> int:
        """The length of one view's feature vector."""

    @property
    def file_width(self) -> int:
        """The length of one view's vector in the file, before any columns were left out."""

    def features_at(self, viewpoint: Ints, view: Ints) -> NDArray[np.float32]:
        """Return features `[..., K, width]` for views `[..., K]` at viewpoints `[...]`."""


@dataclass(frozen=True, eq=False)
class Views:
    """The views from each viewpoint of one graph. With no arguments, the agent is blind.

    Attributes:
        captions: `[viewpoints, 8]` strings, one for each 45° sector of a panorama.
        features: The image features of each viewpoint's 36 views.
        graph: The graph whose viewpoint numbers index these views.
        sources: The fingerprint of each source file, by a label such as "feature file".
    """

    captions: Strings | None = None
    features: Features | None = None
    graph: Graph | None = None
    sources: dict[str, str] = field(default_factory=dict)

    @property
    def fingerprint(self) -> str:
        """A hash of the content of the source files."""
        return fingerprint(self.sources)

    @property
    def kind(self) -> ViewKind:
        """Whether the views are `captions`, `features` or `none`."""
        if self.captions is not None:
            return "captions"
        return "none" if self.features is None else "features"

    @property
    def width(self) -> int:
        """The width of the image features, or 0 if there are none."""
        return 0 if self.features is None else self.features.width

    def features_at(self, viewpoint: Ints, view: Ints) -> NDArray[np.float32] | None:
        """Return features `[..., K, width]` of views `[..., K]`, or `None` if there are none."""
        return None if self.features is None else self.features.features_at(viewpoint, view)

    def check_graph(self, graph: Graph) -> None:
        """Raise `InputError` unless these views cover `graph`, with the same viewpoint numbers."""
        if self.graph is None or self.graph is graph:
            return
        require(
            self.graph.places == graph.places
            and self.graph.has_candidates[graph.has_candidates].all(),
            "these views are for another graph; ask for `dataset.views(graph)` with the graph of "
            "these episodes, or of this log",
        )


def describe_views(kind: ViewKind, width: int) -> str:
    """Describe views in words. Two sets of views are compatible if their descriptions match."""
    return {"features": f"image features {width} wide", "none": "no views"}.get(kind, kind)
