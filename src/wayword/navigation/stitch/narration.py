"""New episodes for `stitch`: routes drawn on the rebuilt map, described by a learned speaker."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from wayword.common.arrays import Arrays, Floats, Ints
from wayword.common.runs.progress import progress
from wayword.common.storage.cache import remembered
from wayword.common.storage.fingerprints import fingerprint
from wayword.common.torch.hardware import seed_torch
from wayword.common.torch.schedule import Schedule
from wayword.navigation.agents.steps import Steps
from wayword.navigation.buildings.episodes import Episodes
from wayword.navigation.buildings.graph import Graph
from wayword.navigation.buildings.paths import Paths
from wayword.navigation.buildings.views import Views
from wayword.navigation.logs.log import actions_along
from wayword.navigation.stitch.speaker import SPECIAL_WORDS, Speaker
from wayword.navigation.stitch.waypoints import is_detour, joined_up, waypoints
from wayword.navigation.training.batches import Replay, shuffled_batches
from wayword.navigation.training.learner import Learner
from wayword.navigation.training.presets import RECIPES
from wayword.navigation.training.settings import RunSettings
from wayword.text.legibility import sample_of
from wayword.text.vocabulary import PAD, Vocabulary

_RECIPE = 1
"""Raise it when a speaker would say something else. It is part of the cache's key."""

_PASSES, _BATCH, _RATE = 7, 64, 8e-3
_LEAST_UPDATES = 300
_LEAST_COUNT = 8
"""How often the log's instructions must use a word for the speaker to say it."""

_FOR_EACH_LOGGED = 5
_DRAWN_AT_ONCE, _MOST_DRAWS = 20_000, 100
_SPOKEN_AT_ONCE = 500

_MAX_BUDGETED_WORDS = 500_000
"""A log with more words than this gets the speaker's budget of a log with this many.

The speaker's time grows with the words that it reads and writes. Its budget was tuned on R2R's
430,000 words, where it takes a third of the run; on R4R's 14 million it would take most of it.
"""

_LENGTH_SAMPLE = 2000
"""This many instructions are enough to estimate their mean length."""


def speaker_budget(
    instructions: Sequence[str], vocabulary: Vocabulary, settings: RunSettings
) -> tuple[int, int]:
    """Return how many updates the speaker trains for, and how many episodes it generates.

    Both grow with the log, up to `_MAX_BUDGETED_WORDS` and to what the run is long enough to use.
    """
    words, _ = vocabulary.encode(sample_of(instructions, _LENGTH_SAMPLE), settings.max_words)
    mean_length = (words != PAD).sum(axis=1).mean()
    budgeted = min(len(instructions), int(_MAX_BUDGETED_WORDS / mean_length))
    updates = min(max(_PASSES * budgeted // _BATCH, _LEAST_UPDATES), settings.updates)
    return updates, min(_FOR_EACH_LOGGED * budgeted, settings.updates * settings.batch_size)


def narrated(
    episodes: Episodes,
    views: Views,
    vocabulary: Vocabulary,
    settings: RunSettings,
    device: torch.device,
) -> Episodes:
    """Train a speaker on `episodes`, and return new episodes with its instructions."""
    updates, count = speaker_budget(episodes.instructions, vocabulary, settings)
    graph, seed = episodes.graph, settings.seed

    def narrate() -> Arrays:
        narrator = _Narrator(episodes, views, vocabulary, settings, device)
        narrator.learn(updates)
        rng = np.random.default_rng([seed, 0, 0, 2])
        routes = _draw_alike(graph, episodes.reference, count, rng)
        heading = rng.uniform(0, 2 * np.pi, len(routes))
        words = narrator.describe(routes, heading).astype(np.int32)
        return {"routes": routes.viewpoint, "heading": heading, "words": words}

    key = fingerprint(
        [_RECIPE, count, updates, seed, settings.mirror, device.type, torch.get_num_threads()],
        [episodes.instructions, vocabulary.to_json(), views.fingerprint, torch.__version__],
        [settings.max_words, views.width, graph.places],
        *(episodes.reference.viewpoint, episodes.heading, graph.position, graph.neighbour),
    )
    made = remembered("narrations", key, narrate)
    rows = made["words"].tolist()
    return replace(
        episodes,
        ids=tuple(f"narrated_{number}" for number in range(len(rows))),
        instructions=tuple(" ".join(vocabulary.words[i] for i in row if i != PAD) for row in rows),
        reference=Paths(made["routes"]),
        heading=made["heading"],
        required=np.ones(len(rows), dtype=bool),
    )


class _Narrator:
    def __init__(
        self,
        episodes: Episodes,
        views: Views,
        vocabulary: Vocabulary,
        settings: RunSettings,
        device: torch.device,
    ) -> None:
        self._episodes, self._settings, self._device = episodes, settings, device
        limit = settings.max_words
        self._replay = Replay(episodes.graph, views, vocabulary, episodes.instructions, limit)
        self._longest = int(np.percentile(self._replay.word_counts, 97))
        counts = np.bincount(self._replay.words.ravel())
        spoken = np.union1d(np.arange(SPECIAL_WORDS), np.flatnonzero(counts >= _LEAST_COUNT))
        seed_torch(settings.seed, 0, 1)
        self._speaker = Speaker(torch.from_numpy(spoken), len(vocabulary), views.width).to(device)

    def learn(self, updates: int) -> None:
        episodes, rng = self._episodes, np.random.default_rng([self._settings.seed, 0, 0, 3])
        learner = Learner(self._speaker.train(), RECIPES["cpu"], muon=True)
        schedule, size = Schedule(_RATE, updates, False), min(_BATCH, len(episodes))
        batches: list[Ints] = []
        with progress("speaker", updates) as report:
            for update in range(updates):
                batches = batches or list(shuffled_batches(self._replay.word_counts, size, rng))
                rows = batches.pop()
                steps, actions = self._walk(
                    rows, episodes.reference.select(rows), episodes.heading[rows]
                )
                steps = replace(steps, words=steps.words[:, : 1 + self._longest])
                steps = self._replay.mirror_half(steps, rng) if self._settings.mirror else steps
                loss = self._speaker.loss(steps.to(self._device), actions)
                learner.descend(loss, schedule(update))
                report(update + 1, f"loss {loss.item():.3f}")

    def describe(self, routes: Paths, heading: Floats) -> Ints:
        speaker, said = self._speaker.eval(), []
        with progress("describing new routes", len(routes)) as report:
            for first in range(0, len(routes), _SPOKEN_AT_ONCE):
                rows = np.arange(first, min(first + _SPOKEN_AT_ONCE, len(routes)))
                # The speaker reads no instruction, so any row's will do.
                steps, actions = self._walk(0 * rows, routes.select(rows), heading[rows])
                said.append(speaker.speak(steps.to(self._device), actions, self._longest).cpu())
                report(rows[-1] + 1, "routes")
        return torch.cat(said).numpy()

    def _walk(self, rows: Ints, routes: Paths, heading: Floats) -> tuple[Steps, Tensor]:
        actions = actions_along(self._episodes.graph, routes, np.ones(len(rows), dtype=bool))
        steps, actions = self._replay.steps(rows, routes.viewpoint, heading, actions)
        return steps, torch.from_numpy(actions).to(self._device)


def _draw_alike(graph: Graph, known: Paths, count: int, rng: np.random.Generator) -> Paths:
    """New routes. As large a share of them as of the known ones go by way of a waypoint."""
    if not (share := is_detour(graph, known).mean()):
        return _draw_routes(graph, known, count, rng)
    stops = waypoints(graph, known)
    is_leg = stops.previous != stops.flat
    known_legs = Paths(graph.routes(stops.previous[is_leg], stops.flat[is_leg]))
    legs = _draw_routes(graph, known_legs, count, rng)
    by_start = legs.start.argsort(kind="stable")
    first, past = (np.searchsorted(legs.start[by_start], legs.end, s) for s in ("left", "right"))
    turns, end = (past > first) & (rng.random(len(legs)) < share), legs.end
    end[turns] = legs.end[by_start[rng.integers(first[turns], past[turns])]]
    return joined_up(graph, Paths(np.column_stack([legs.start, legs.end, end])))


def _draw_routes(graph: Graph, known: Paths, count: int, rng: np.random.Generator) -> Paths:
    """Shortest ways between viewpoints that were stood on, about as long as the known ones."""
    stood_on = np.union1d(np.flatnonzero(graph.has_candidates), known.viewpoint)
    building = graph.building[stood_on]
    (fewest, most), (nearest, furthest) = (
        np.percentile(sizes, [1, 99], method="nearest")
        for sizes in (known.lengths, graph.distance(known.start, known.end))
    )
    found, total = [known], 0
    for _ in range(_MOST_DRAWS):
        start = rng.choice(stood_on, _DRAWN_AT_ONCE)
        bounds = (np.searchsorted(building, graph.building[start] + step) for step in (0, 1))
        goal = stood_on[rng.integers(next(bounds), next(bounds))]
        metres = graph.distance(start, goal)
        is_kept = (metres >= nearest) & (metres <= furthest)
        routes = Paths(graph.routes(start[is_kept], goal[is_kept]))
        rows = np.flatnonzero((routes.lengths >= fewest) & (routes.lengths <= most))
        # The logged routes come last, so they are used only if too few others are found.
        found.insert(-1, routes.select(rows))
        if (total := total + len(rows)) >= count:
            break
    joined = Paths.join(found)
    return joined.select(np.arange(min(count, len(joined))))
