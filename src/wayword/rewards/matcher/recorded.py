"""Clips recorded from Montezuma's Revenge, with sentences generated from the emulator's RAM."""

from functools import cache
from random import Random

import numpy as np

from wayword.common.arrays import Arrays, Ints
from wayword.common.runs.progress import progress
from wayword.common.storage.cache import cached_arrays
from wayword.common.storage.fingerprints import fingerprint
from wayword.envs.matchers import WINDOW
from wayword.envs.montezuma import ram
from wayword.envs.montezuma.camera import SCENE_BYTES, Camera, scene_of
from wayword.envs.montezuma.emulator import FRAMES_PER_STEP, emulator_version
from wayword.envs.montezuma.random_rollouts import DIRECTED, VERBS, RandomRollouts, gaps, verb_of
from wayword.envs.montezuma.rooms import ALE_ACTIONS, ROOMS, Room
from wayword.envs.montezuma.things import THINGS, Box, boxes
from wayword.rewards.matcher import wording
from wayword.rewards.matcher.pairs import CLIP_FRAMES, Facts, FrameSet, Pairs, Picture

NEAR, FAR = 6, 12
"""Distances in pixels. A true sentence names a near object, and a false one names a far object."""

_CACHE_VERSION = 1
"""Part of the cache's key. Increase it whenever the recorded data changes."""

_CLIP_STEPS = WINDOW * (CLIP_FRAMES - 1)
_EPISODE_STEPS = 1 + 2 * _CLIP_STEPS
_SPLIT_OF_EPISODE = (0, 0, 0, 0, 0, 0, 0, 1, 2, 2)
"""Each room's episodes cycle through these splits: 70% train, 10% validation and 20% test."""

_ROOMS = tuple(ROOMS.values())


def frame_by_frame(actions: Ints) -> Ints:
    """Convert a room's actions `[clips, steps]` to one ALE action per frame, as in atari-lang."""
    return np.take(ALE_ACTIONS, actions).repeat(FRAMES_PER_STEP, axis=1)


class Recording:
    """Short random episodes in the three rooms. The same `episodes` gives the same recording.

    Attributes:
        frame_set: The frame of every fourth step.
        split: `[frames]`: the split of each frame's episode.
    """

    def __init__(self, episodes: int) -> None:
        key = fingerprint(_CACHE_VERSION, emulator_version(), episodes)
        self._arrays = arrays = cached_arrays("clips", key, lambda: _record(episodes))
        self.split = arrays["split"]
        self.frame_set = FrameSet(len(self.split), self._picture, key, arrays["frames"])

    def boxes(self, frame: int) -> list[Box]:
        """Return the boxes of the objects that are visible in a frame."""
        room, state = self._read(frame, "states")
        return [box for box in boxes(room, state) if box.is_drawn]

    def pairs(self) -> Pairs:
        """Generate one sentence for each clip. Each split has its own set of phrases."""
        arrays, random = self._arrays, Random(0)
        verbs, split = arrays["verbs"], self.split[arrays["frames"][:, 0]]
        things = np.array([random.choice(np.flatnonzero(row <= NEAR)) for row in arrays["gaps"]])
        return Pairs(
            sentences=tuple(
                wording.sentence(VERBS[verb], THINGS[thing], clip_split, random)
                for verb, thing, clip_split in zip(verbs, things, split, strict=True)
            ),
            clip=np.arange(len(verbs)),
            split=split,
            actions=frame_by_frame(arrays["actions"]),
            is_directed=np.isin(VERBS, DIRECTED)[verbs],
            frame_set=self.frame_set,
            facts=Facts(verbs, things, arrays["gaps"] > FAR),
        )

    def _picture(self, frame: int) -> Picture:
        room, scene = self._read(frame, "scenes")
        return _camera(room)(scene)

    def _read(self, frame: int, name: str) -> tuple[Room, int]:
        packed = self._arrays[name][frame].tobytes()
        return _ROOMS[self._arrays["rooms"][frame]], int.from_bytes(packed, "little")


@cache
def _camera(room: Room) -> Camera:
    return Camera(room)


def _record(episodes: int) -> Arrays:
    samplers = [RandomRollouts(room) for room in _ROOMS]
    frames: list[tuple[int, int, int, int]] = []
    clips = []
    with progress("recording clips", episodes) as report:
        for episode in range(episodes):
            episode_in_room, room = divmod(episode, len(_ROOMS))
            states, actions = samplers[room](Random(episode), _EPISODE_STEPS)
            split = _SPLIT_OF_EPISODE[episode_in_room % len(_SPLIT_OF_EPISODE)]
            for step in range(1, len(states), WINDOW):
                scene = scene_of(states[step - 1], actions[step - 1])
                frames.append((scene, states[step], room, split))
                clip_states = states[step - _CLIP_STEPS : step + 1] if step > _CLIP_STEPS else []
                verb = verb_of(clip_states) if clip_states else None
                if verb and min(distances := gaps(_ROOMS[room], clip_states)) <= NEAR:
                    frame_numbers = range(len(frames) - CLIP_FRAMES, len(frames))
                    clip_actions = actions[step - _CLIP_STEPS : step]
                    clips.append((frame_numbers, clip_actions, VERBS.index(verb), distances))
            report(episode + 1, f"{len(clips)} clips")
    scenes, next_states, rooms, splits = zip(*frames, strict=True)
    clip_frames, actions_by_clip, verbs, distances_by_clip = zip(*clips, strict=True)
    return {
        "scenes": ram.unpack(scenes, SCENE_BYTES),
        "states": ram.unpack(next_states),
        "rooms": np.array(rooms),
        "split": np.array(splits),
        "frames": np.array(clip_frames),
        "actions": np.array(actions_by_clip),
        "verbs": np.array(verbs),
        "gaps": np.array(distances_by_clip),
    }
