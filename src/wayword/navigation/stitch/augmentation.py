"""Data augmentation for `stitch`: new routes on the rebuilt map, with a speaker's instructions.

`stitch` trains with DAgger on a navigation graph (the map) that it rebuilds from logged episodes
(the log). A speaker is a model that writes an instruction for a route.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from wayword.common.arrays import Arrays, Floats, Ints
from wayword.common.runs.progress import progress
from wayword.common.storage.cache import cached_arrays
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
from wayword.navigation.stitch.waypoints import is_detour, join_waypoints, waypoints
from wayword.navigation.training.batches import Replay, shuffled_batches
from wayword.navigation.training.learner import Learner
from wayword.navigation.training.presets import RECIPES
from wayword.navigation.training.settings import RunSettings
from wayword.text.legibility import sample_of
from wayword.text.vocabulary import PAD, Vocabulary

_ROUTE_STREAM, _BATCH_STREAM = (0, 0, 2), (0, 0, 3)
"""Suffixes of the random seed, which select independent random streams."""

_CACHE_VERSION = 1
"""This is part of the cache's key. Raise it when a change alters the generated episodes."""

_EPOCHS, _BATCH_SIZE, _LEARNING_RATE = 7, 64, 8e-3
"""The speaker's training settings, which were tuned on R2R."""

_MIN_UPDATES = 300
"""The speaker's minimum number of updates. On a small log, `_EPOCHS` epochs are too few."""

_MIN_WORD_COUNT = 8
"""The speaker generates only the words that the log's instructions use at least this often."""

_NEW_PER_LOGGED = 5
"""The number of episodes generated per logged episode. On R2R, a default run then trains on each
generated episode once or twice."""

_PAIRS_PER_DRAW, _MAX_DRAWS = 20_000, 100
"""Starts and goals are drawn in batches. The limit ends the search on a map with few routes."""

_DECODING_BATCH = 500
"""The number of routes that the speaker describes at once, which bounds its memory."""

_LENGTH_PERCENTILE = 97
"""Instructions are truncated to this percentile of their lengths, because a batch is padded to its
longest instruction."""

_MAX_BUDGETED_WORDS = 500_000
"""The speaker's updates and generated episodes stop growing once a log has this many words.

On R2R's 430,000 words, the speaker takes a third of the training time. On R4R's 14 million words,
it would take most of that time without this cap.
"""

_LENGTH_SAMPLE = 2000
"""This many instructions are enough to estimate their mean length."""


def speaker_budget(
    instructions: Sequence[str], vocabulary: Vocabulary, settings: RunSettings
) -> tuple[int, int]:
    """Return how many updates the speaker trains for, and how many episodes it generates.

    Both numbers grow with the log, until the log has `_MAX_BUDGETED_WORDS` words. The speaker never
    has more updates than the agent, nor generates more episodes than the agent will train on.
    """
    words, _ = vocabulary.encode(sample_of(instructions, _LENGTH_SAMPLE), settings.max_words)
    mean_length = (words != PAD).sum(axis=1).mean()
    budgeted_episodes = min(len(instructions), int(_MAX_BUDGETED_WORDS / mean_length))
    updates = max(_EPOCHS * budgeted_episodes // _BATCH_SIZE, _MIN_UPDATES)
    new_episodes = min(_NEW_PER_LOGGED * budgeted_episodes, settings.updates * settings.batch_size)
    return min(updates, settings.updates), new_episodes


def speaker_episodes(
    episodes: Episodes,
    views: Views,
    vocabulary: Vocabulary,
    settings: RunSettings,
    device: torch.device,
) -> Episodes:
    """Train a speaker on `episodes`, and return new episodes with its instructions."""
    updates, count = speaker_budget(episodes.instructions, vocabulary, settings)
    graph, seed = episodes.graph, settings.seed

    def generate() -> Arrays:
        trainer = _SpeakerTrainer(episodes, views, vocabulary, settings, device)
        trainer.train(updates)
        rng = np.random.default_rng([seed, *_ROUTE_STREAM])
        routes = sample_routes(graph, episodes.reference, count, rng)
        heading = rng.uniform(0, 2 * np.pi, len(routes))
        words = trainer.describe(routes, heading).astype(np.int32)
        return {"routes": routes.viewpoint, "heading": heading, "words": words}

    threads = torch.get_num_threads()
    key = fingerprint(
        [_CACHE_VERSION, count, updates, seed, settings.mirror, device.type, threads],
        [episodes.instructions, vocabulary.to_json(), views.fingerprint, torch.__version__],
        [settings.max_words, views.width, graph.places],
        *(episodes.reference.viewpoint, episodes.heading, graph.position, graph.neighbour),
    )
    generated = cached_arrays("narrations", key, generate)
    rows = generated["words"].tolist()
    return replace(
        episodes,
        ids=tuple(f"speaker_{number}" for number in range(len(rows))),
        instructions=tuple(" ".join(vocabulary.words[i] for i in row if i != PAD) for row in rows),
        reference=Paths(generated["routes"]),
        heading=generated["heading"],
        required=np.ones(len(rows), dtype=bool),
    )


class _SpeakerTrainer:
    """Train a speaker on the rebuilt map's episodes, and have it describe other routes."""

    def __init__(
        self,
        episodes: Episodes,
        views: Views,
        vocabulary: Vocabulary,
        settings: RunSettings,
        device: torch.device,
    ) -> None:
        self._episodes, self._settings, self._device = episodes, settings, device
        graph, instructions = episodes.graph, episodes.instructions
        self._replay = Replay(graph, views, vocabulary, instructions, settings.max_words)
        self._max_length = int(np.percentile(self._replay.word_counts, _LENGTH_PERCENTILE))
        common_words = np.flatnonzero(np.bincount(self._replay.words.ravel()) >= _MIN_WORD_COUNT)
        output_words = torch.from_numpy(np.union1d(np.arange(SPECIAL_WORDS), common_words))
        seed_torch(settings.seed, 0, 1)
        self._speaker = Speaker(output_words, len(vocabulary), views.width).to(device)

    def train(self, updates: int) -> None:
        episodes, rng = self._episodes, np.random.default_rng([self._settings.seed, *_BATCH_STREAM])
        learner = Learner(self._speaker.train(), RECIPES["cpu"], muon=True)
        schedule, size = Schedule(_LEARNING_RATE, updates, False), min(_BATCH_SIZE, len(episodes))
        batches: list[Ints] = []
        with progress("speaker", updates) as report:
            for update in range(updates):
                batches = batches or list(shuffled_batches(self._replay.word_counts, size, rng))
                rows = batches.pop()
                routes = episodes.reference.select(rows)
                steps, actions = self._observe(rows, routes, episodes.heading[rows])
                steps = replace(steps, words=steps.words[:, : 1 + self._max_length])
                steps = self._replay.mirror_half(steps, rng) if self._settings.mirror else steps
                loss = self._speaker.loss(steps.to(self._device), actions)
                learner.descend(loss, schedule(update))
                report(update + 1, f"loss {loss.item():.3f}")

    def describe(self, routes: Paths, heading: Floats) -> Ints:
        """Return the word ids `[routes, length]` of a generated instruction for each route."""
        speaker, instructions = self._speaker.eval(), []
        with progress("speaker", len(routes)) as report:
            for first in range(0, len(routes), _DECODING_BATCH):
                rows = np.arange(first, min(first + _DECODING_BATCH, len(routes)))
                # Generation ignores the input instruction, so pass instruction 0 for every route.
                instruction_rows = np.zeros_like(rows)
                steps, actions = self._observe(instruction_rows, routes.select(rows), heading[rows])
                words = speaker.generate(steps.to(self._device), actions, self._max_length)
                instructions.append(words.cpu())
                report(rows[-1] + 1, "describing new routes")
        return torch.cat(instructions).numpy()

    def _observe(self, rows: Ints, routes: Paths, heading: Floats) -> tuple[Steps, Tensor]:
        actions = actions_along(self._episodes.graph, routes, np.ones(len(rows), dtype=bool))
        steps, actions = self._replay.steps(rows, routes.viewpoint, heading, actions)
        return steps, torch.from_numpy(actions).to(self._device)


def sample_routes(graph: Graph, logged: Paths, count: int, rng: np.random.Generator) -> Paths:
    """Sample `count` new routes that resemble the `logged` routes.

    A detour is a route that is longer than the shortest path between its ends. The new routes have
    about the logged share of detours. A new detour is two shortest paths (legs), joined end to end.
    """
    if not (detour_share := is_detour(graph, logged).mean()):
        return _sample_shortest_routes(graph, logged, count, rng)
    corners = waypoints(graph, logged)
    is_leg = corners.previous != corners.flat
    logged_legs = Paths(graph.routes(corners.previous[is_leg], corners.flat[is_leg]))
    legs = _sample_shortest_routes(graph, logged_legs, count, rng)
    start_order = legs.start.argsort(kind="stable")
    # `start_order[first[i] : end[i]]` are the legs that start where leg `i` ends.
    first = np.searchsorted(legs.start[start_order], legs.end, "left")
    end = np.searchsorted(legs.start[start_order], legs.end, "right")
    is_extended, goal = (end > first) & (rng.random(len(legs)) < detour_share), legs.end
    second_leg = start_order[rng.integers(first[is_extended], end[is_extended])]
    goal[is_extended] = legs.end[second_leg]
    return join_waypoints(graph, Paths(np.column_stack([legs.start, legs.end, goal])))


def _sample_shortest_routes(
    graph: Graph, logged: Paths, count: int, rng: np.random.Generator
) -> Paths:
    """Sample shortest paths between visited viewpoints, about as long as the `logged` routes."""
    visited = np.union1d(np.flatnonzero(graph.has_candidates), logged.viewpoint)
    building = graph.building[visited]
    min_viewpoints, max_viewpoints = np.percentile(logged.lengths, [1, 99], method="nearest")
    logged_metres = graph.distance(logged.start, logged.end)
    min_metres, max_metres = np.percentile(logged_metres, [1, 99], method="nearest")
    route_batches, total = [logged], 0
    for _ in range(_MAX_DRAWS):
        start = rng.choice(visited, _PAIRS_PER_DRAW)
        # `visited[first:end]` are the viewpoints in the start's building.
        first = np.searchsorted(building, graph.building[start], "left")
        end = np.searchsorted(building, graph.building[start], "right")
        goal = visited[rng.integers(first, end)]
        metres = graph.distance(start, goal)
        is_kept = (metres >= min_metres) & (metres <= max_metres)
        routes = Paths(graph.routes(start[is_kept], goal[is_kept]))
        lengths = routes.lengths
        rows = np.flatnonzero((lengths >= min_viewpoints) & (lengths <= max_viewpoints))
        # The logged routes come last, so they are used only if too few others are found.
        route_batches.insert(-1, routes.select(rows))
        if (total := total + len(rows)) >= count:
            break
    joined = Paths.join(route_batches)
    return joined.select(np.arange(min(count, len(joined))))
