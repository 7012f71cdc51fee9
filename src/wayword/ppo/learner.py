"""Train PPO on a task in memory, without writing any file.

`train` wraps `Learner` to save a run folder. The reward audit uses `Learner` directly.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits
from torch import nn
from torch.optim import Optimizer

from wayword.common.arrays import Arrays
from wayword.common.errors import require_choice
from wayword.common.torch import checkpoint as store
from wayword.common.torch.hardware import (
    cpu_has_bfloat16,
    forked_rng,
    seed_torch,
    torch_threads,
)
from wayword.envs.foreign import seeded_globals
from wayword.ppo import rnd
from wayword.ppo.collector import Collector, Signal
from wayword.ppo.network import ActorCritic
from wayword.ppo.policy import Policy
from wayword.ppo.ppo import PPO
from wayword.ppo.preprocessor import Preprocessor
from wayword.ppo.records import Records, Row
from wayword.ppo.rollout import Rollout
from wayword.ppo.settings import RunSettings
from wayword.rewards.stepping import Batch
from wayword.rewards.task import Task

REWARD = "reward"
"""The name of the default training signal: the environment's reward plus the shaping reward."""

_CPU = torch.device("cpu")


@contextmanager
def isolated(seed: int, device: torch.device, threads: int | None) -> Iterator[None]:
    """Seed the global generators and limit the threads, only within the block."""
    with (
        forked_rng(device),
        seeded_globals(seed),
        torch_threads(threads),
        threadpool_limits(threads, "blas"),
    ):
        yield


class Learner:
    """The environments, the agent and the metrics of one training run.

    A *signal* is a per-step quantity that the policy can be trained to maximise: the task's reward,
    or an alternative such as the true objective. The critic always learns the value of every
    signal, so when training switches to another signal, its value head is already trained::

        learner = Learner(task, settings, signals={"objective": distance})
        early = list(learner.learn(400_000, on="objective", every=50_000))
        later = list(learner.learn(200_000, on="reward", every=50_000))

    Args:
        settings: The run's settings. `steps` is not read, since `learn` takes it.
        signals: The signals other than the task's reward, by name.
        signal_gamma: The discount of those signals. The default is the reward's.
        batch: The environments to step. By default, new ones are made from `task`.
        bfloat16: Encode images in bfloat16 if the CPU supports it natively.
        preprocessor: The stored preprocessor of a run that will be restored.
        parent: A network to copy the initial weights from.
    """

    def __init__(
        self,
        task: Task,
        settings: RunSettings,
        *,
        signals: Mapping[str, Signal] = {},
        signal_gamma: float | None = None,
        batch: Batch | None = None,
        device: torch.device = _CPU,
        bfloat16: bool = True,
        preprocessor: Preprocessor | None = None,
        parent: ActorCritic | None = None,
    ) -> None:
        self.settings, self._signals = settings, list(signals)
        if parent:
            prefix = f"{settings.init or 'the network'}: cannot be started from"
            preprocessor = parent.preprocessor.adapted(task, settings.see_progress, prefix)
        with isolated(settings.seed, device, 1):
            seed_torch(settings.seed)  # An environment may use torch's generator too.
            collector = Collector(task, settings, preprocessor, [*signals.values()], batch)
            seed_torch(settings.seed)
            heads = collector.reward.heads
            gammas = [signal_gamma or settings.gamma for _ in signals]
            self._ppo = PPO(settings, collector.preprocessor, heads, gammas, device)
        self.collector, self.network = collector, self._ppo.network
        if parent:
            self.network.start_from(parent)
        if bfloat16 and collector.preprocessor.image and device == _CPU and cpu_has_bfloat16():
            self.network.uses_bfloat16 = True
            if self._ppo.novelty:
                self._ppo.novelty.uses_bfloat16 = True
        self.records = Records(
            settings.envs,
            collector.progress.steps,
            collector.reward.matcher.steps,
            settings.win_cap,
            bool(task.environment.place_keys),
        )

    def learn(
        self, steps: int, *, on: str | Mapping[str, float] = REWARD, every: int | None = None
    ) -> Iterator[Policy]:
        """Train for some more steps on one thread, and yield copies of the policy along the way.

        Args:
            steps: The number of steps. An annealed learning rate decays over these steps.
            on: The name of the signal to train the policy on, or a weight for each signal's name.
            every: The number of steps between yields. The final policy is always yielded.
        """
        first, settings = self.records.steps, self.settings
        end = first + steps
        horizon = steps if settings.anneal_steps else 0
        while self.records.steps < end:
            next_yield_step = self.records.steps + (every or steps)
            with isolated(settings.seed + self.records.steps, self.network.device, 1):
                while (done := self.records.steps) < min(next_yield_step, end):
                    rate = settings.rate_at(done - first, horizon)
                    _, row = self.update(end - done, rate, on)
                    self.records.rows.append(row)
            yield Policy(deepcopy(self.network), settings)

    def update(
        self, steps_left: int, learning_rate: float, on: str | Mapping[str, float] = REWARD
    ) -> tuple[Rollout, Row]:
        """Collect one rollout and learn from it. Call this inside `isolated`.

        Raises:
            FloatingPointError: If the loss was not finite. The weights are then unusable.
        """
        settings, records, weights = self.settings, self.records, self._weights(on)
        rng = np.random.default_rng([settings.seed, records.updates])
        length = min(settings.rollout, math.ceil(steps_left / settings.envs))
        rollout = self.collector.collect(self.network, length, rng)
        stats = None
        if not rollout.resetting.all():
            stats = self._ppo.update(rollout, np.array(weights), learning_rate, rng)
        records.add(rollout)
        return rollout, records.row(stats)

    def imitate(self, obs: Arrays, actions: NDArray[Any], updates: int) -> None:
        """Clone a teacher's `actions` for `updates` minibatches. Call this inside `isolated`.

        `obs` holds the network's inputs, and `actions` are as the environment takes them.
        """
        samples = self.network.preprocessor.actions.as_samples(actions)
        self._ppo.imitate(obs, samples, updates, np.random.default_rng(self.settings.seed))

    def checkpoint(self) -> store.Checkpoint:
        """Return a copy of everything that `restore` needs."""
        rest = self.save_rest()
        return deepcopy(store.Checkpoint(store.tensors_of(self.parts()) | rest.groups, rest.state))

    def restore(self, checkpoint: store.Checkpoint) -> None:
        """Load a checkpoint that a learner with the same task and settings saved."""
        saved = deepcopy(checkpoint)
        store.restore_parts(self.parts(), saved)
        with isolated(self.settings.seed, self.network.device, 1):
            self.load_rest(saved)

    def parts(self) -> dict[str, nn.Module | Optimizer]:
        """The models and the optimiser, keyed by the names under which a checkpoint stores them."""
        rest = dict(self._ppo.named_children())
        network, optimiser = rest.pop("network"), self._ppo.optimiser
        return {"model": network, "learner": nn.ModuleDict(rest), "optimiser": optimiser}

    def save_rest(self) -> store.Checkpoint:
        """Return what a checkpoint holds besides `parts`: the unfinished episodes and metrics."""
        arrays = {"episodes": self.collector.saved(), "records": self.records.arrays}
        state = {"rows": self.records.rows, "step": self.records.steps}
        return store.Checkpoint({name: store.as_tensors(a) for name, a in arrays.items()}, state)

    def load_rest(self, saved: store.Checkpoint) -> None:
        """Restore the unfinished episodes and the records that `save_rest` returned."""
        records = self.records
        records.arrays, records.rows = store.as_arrays(saved.groups["records"]), saved.state["rows"]
        if not self.collector.restore(store.as_arrays(saved.groups["episodes"])):
            records.arrays["running"][:] = 0

    def close(self) -> None:
        """Close the environments, unless they are a vector environment that the user made."""
        self.collector.batch.close()

    def _weights(self, on: str | Mapping[str, float]) -> list[float]:
        """The weight of each value head's advantage."""
        settings = self.settings
        chosen = {on: 1.0} if isinstance(on, str) else on
        for name in chosen:
            require_choice("signal", name, [REWARD, *self._signals])
        weights = [chosen.get(REWARD, 0.0) for _ in range(self.collector.reward.heads)]
        weights += [chosen.get(name, 0.0) for name in self._signals]
        if settings.explore == "rnd":
            weights.append(rnd.weight(settings.intrinsic, self.records.wins, settings.half_life))
        return weights
