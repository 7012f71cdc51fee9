"""The agent `scout`, which builds a topological map as it goes, and can backtrack on it.

It is the default agent of `--method stitch` (DAgger on a map rebuilt from logged trajectories). A
sector is one of a panorama's 8 captioned directions. A word's overlap with a caption is how
strongly the caption mentions the word. `Steps` describes the inputs and the letters in the shapes.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from wayword.navigation.agents import features
from wayword.navigation.agents.bilstm import BiLstm
from wayword.navigation.agents.global_actions import KEY_WIDTH, GlobalActions, PastCandidates
from wayword.navigation.agents.observation_encoder import (
    Condition,
    gather_action,
    image_feature_encoder,
)
from wayword.navigation.agents.packing import Packing
from wayword.navigation.agents.protocol import select_rows
from wayword.navigation.agents.scout_layer import Landmarks, LayerState, ScoutLayer
from wayword.navigation.agents.spec import AgentSpec
from wayword.navigation.agents.steps import Steps
from wayword.navigation.agents.topological_map import MAP_WIDTH, MapView, TopologicalMap, extend
from wayword.navigation.agents.word_embedding import WordEmbedding
from wayword.navigation.buildings.geometry import SECTORS
from wayword.navigation.buildings.observation import STOP
from wayword.text.vocabulary import PAD


class Memory(NamedTuple):
    """What `Scout` carries from one call to the next.

    Attributes:
        instruction: `[B, 1, width]`: the instruction as one vector.
        matched: `[B, L, width]`: for each instruction word, the vector that is added to a sector's
            embedding if the sector's caption mentions that word.
        best_overlap: `[B, 1, L]`: each word's largest overlap with a caption so far.
        layer_states: The state of each `ScoutLayer`.
        graph: The topological map of the viewpoints seen.
        actions: `[B, 1 + K, width]`: the action vectors of the last step.
        past: The candidates of every step so far.
        outputs: `[B, T, width]`: the top layer's outputs in the last call.
    """

    instruction: Tensor
    matched: Tensor
    best_overlap: Tensor
    layer_states: list[LayerState]
    graph: TopologicalMap
    actions: Tensor
    past: PastCandidates | None
    outputs: Tensor


class Scout(nn.Module):
    """Embed the actions, pass the steps through a stack of `ScoutLayer`s, and score the actions.

    No layer feeds back into a lower one, so each layer processes all the steps at once. The
    topological map adds features, and lets `GlobalActions` offer the candidates of earlier steps.
    """

    select_memory = staticmethod(select_rows)

    def __init__(self, spec: AgentSpec) -> None:
        super().__init__()
        self.spec, width = spec, spec.width
        self.language = BiLstm(spec, WordEmbedding(spec))
        cue_width = features.ODOMETRY_WIDTH + MAP_WIDTH if spec.cues else 0
        self.place = nn.Linear(features.DIRECTION_WIDTH + cue_width, width)  # Embeds geometry.
        self.matched = nn.Linear(width, width)
        self.feature = image_feature_encoder(spec) if spec.views == "features" else None
        self.norm = nn.LayerNorm(width)
        self.enter = nn.Linear(4 * width, width)  # Makes the first layer's input.
        self.followers = nn.ModuleList(ScoutLayer(spec) for _ in range(spec.cross_layers))
        self.condition = Condition(spec)
        self.query = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, 2 * width))
        self.key = nn.Linear(width, width)
        evidence_width = features.SIDES * spec.cross_layers * spec.heads
        # Embeds the layers' evidence: how well the captions match the words that they attend to.
        self.evidence = nn.Linear(evidence_width, width, bias=False)
        self.remember = nn.Linear(width, KEY_WIDTH)  # Makes the keys that `recall` keeps.
        self.recall = GlobalActions(width, spec.retraces)
        self.left = nn.Linear(width, 1)  # Estimates the metres left to the goal.

    def forward(self, steps: Steps, token: Tensor, memory: Memory | None) -> tuple[Tensor, Memory]:
        """Return the logits `[B, T, 1 + K]` of STOP and each candidate, and the next memory."""
        memory, packing = memory or self._first_memory(steps), Packing(steps)
        graph, map_view = extend(memory.graph, steps)
        actions, landmarks = self._embed_actions(steps, packing, map_view, memory)
        state = self._embed_steps(steps, packing, actions, memory)
        layer_states, layer_evidence = [], []
        for layer, layer_state in zip(self.followers, memory.layer_states, strict=True):
            state, sector_evidence, next_layer_state = layer(state, layer_state, landmarks)
            layer_states.append(next_layer_state)
            layer_evidence.append(sector_evidence)

        keys, best_overlap = self.key(actions), memory.best_overlap
        if landmarks is not None:
            evidence = landmarks.side_weights.flatten(2, 3) @ torch.cat(layer_evidence, dim=3)
            keys = keys + self.evidence(packing.pack(evidence.view(*steps.allowed.shape, -1)))
            best_overlap = torch.maximum(landmarks.before[:, -1:], landmarks.now[:, -1:])
        shift, query = packing.spread(self.query(self.condition(state, token))).chunk(2, dim=1)
        keys, past = (keys + shift).relu(), None
        logits = packing.unpack((keys * query).sum(dim=1) / query.shape[1] ** 0.5)
        if self.spec.memory:
            logits = logits.float().masked_fill(~steps.allowed, -torch.inf)
            keys = packing.unpack(self.remember(keys))
            logits, past = self.recall(logits, keys, state, map_view, memory.past)
        return logits, memory._replace(
            best_overlap=best_overlap,
            layer_states=layer_states,
            graph=graph,
            actions=F.embedding(packing.index[:, -1], actions),
            past=past,
            outputs=state,
        )

    def metres_left(self, memory: Memory) -> Tensor:
        """Return the estimated metres to the goal at each step of the last call, as `[B, T]`."""
        metres: Tensor = features.TYPICAL_METRES * self.left(memory.outputs)[..., 0]
        return metres

    def _first_memory(self, steps: Steps) -> Memory:
        text, mask = self.language(steps.words), steps.words != PAD
        layer_states = [
            layer.begin(text, mask) for layer in self.followers if isinstance(layer, ScoutLayer)
        ]
        zeros = torch.zeros_like(text[:, :1])
        return Memory(
            instruction=text[:, :1],
            matched=self.matched(text) / 2,
            best_overlap=torch.zeros_like(mask[:, None], dtype=torch.float32),
            layer_states=layer_states,
            graph=TopologicalMap.empty(steps),
            actions=zeros,
            past=None,
            outputs=zeros,
        )

    def _embed_actions(
        self, steps: Steps, packing: Packing, map_view: MapView, memory: Memory
    ) -> tuple[Tensor, Landmarks | None]:
        """Return the unpadded action vectors `[N, width]`, and the landmarks if `spec.cues`."""
        geometry = [features.directions(steps)]
        if self.spec.cues:
            geometry += [features.odometry(steps), map_view.features]
        actions, landmarks = self.place(packing.pack(torch.cat(geometry, dim=3))), None
        if steps.captions is not None:
            captions = steps.captions * steps.going[..., None, None]  # Blank after an episode ends.
            sectors, overlap = self.language.words.encode_captions(captions, steps.words)
            if self.spec.cues:
                sectors = sectors + (overlap.flatten(1, 2) @ memory.matched).view_as(sectors)
                overlap_now = overlap.amax(dim=2)
                earlier_overlaps = torch.cat([memory.best_overlap, overlap_now[:, :-1]], dim=1)
                overlap_before = earlier_overlaps.cummax(dim=1).values
                side_weights = features.side_weights(steps)
                landmarks = Landmarks(overlap, overlap_now, overlap_before, side_weights)
            # STOP gets the mean over all sectors, and a candidate gets the sector that it lies in.
            views = torch.cat([sectors.mean(dim=2, keepdim=True), sectors], dim=2).flatten(0, 2)
            view_in_step = packing.pack(F.pad(1 + steps.sector, (1, 0)))
            actions = actions + views.index_select(0, (1 + SECTORS) * packing.step + view_in_step)
        if self.feature is not None and steps.features is not None:
            # STOP sees the mean of the candidates' views.
            mean_view = (steps.features * steps.valid[..., None]).sum(dim=2, keepdim=True)
            mean_view = mean_view / steps.valid.sum(dim=2).clamp(min=1)[..., None, None]
            views = torch.cat([mean_view, steps.features], dim=2)
            actions = actions + self.feature(packing.pack(views))
        return self.norm(actions), landmarks

    def _embed_steps(
        self, steps: Steps, packing: Packing, actions: Tensor, memory: Memory
    ) -> Tensor:
        """Embed each step from its last move, panorama, mean action and instruction."""
        taken_index = packing.index[:, :-1].gather(2, steps.last_action[:, 1:, None])[..., 0]
        first_move = gather_action(memory.actions, steps.last_action[:, 0])[:, None]
        later_moves = F.embedding(taken_index, actions) * steps.going[:, 1:, None]
        moves = torch.cat([first_move, later_moves], dim=1)
        panorama = F.embedding(packing.index[..., STOP], actions)
        parts = moves, panorama, packing.mean(actions.relu()), memory.instruction.expand_as(moves)
        state: Tensor = self.enter(torch.cat(parts, dim=2))
        return state
