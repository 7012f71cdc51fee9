"""Proximal policy optimisation (Schulman et al. 2017, https://arxiv.org/abs/1707.06347).

This is the body of its algorithm 1, after `Collector` has run the old policy for `T` steps in each
of `B` environments:

1. Estimate the advantages (equations 11 and 12; https://arxiv.org/abs/1506.02438)::

       δ_t = r_t + gamma V(s_t+1) - V(s_t)
       A_t = δ_t + gamma λ A_t+1

2. For `K` epochs of minibatches, maximise (equations 7 and 9)::

       ratio_t = π(a_t | s_t) / π_old(a_t | s_t)
       L_CLIP  = E[min(ratio_t A_t, clip(ratio_t, 1 - ε, 1 + ε) A_t)]
       L       = L_CLIP - c1 E[(V(s_t) - V_target)²] + c2 E[entropy of π(s_t)]

   The gradient of `L` with respect to the network's outputs is written out here. The network
   backpropagates it to its weights: in NumPy if it is only MLPs, and otherwise by autograd.

The critic has several value heads, and the advantage is a weighted sum of the heads' advantages.
In order, the heads are:

- One for the reward, or one for each channel (component) if the reward is a vector.
- One for each *signal*: an alternative reward that training can switch to, such as the true
  objective.
- One for RND's intrinsic reward, if RND is on.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from wayword.common.arrays import Arrays, Bools, Floats
from wayword.common.torch.hardware import has_foreach
from wayword.ppo import rnd
from wayword.ppo.moments import ReturnScale
from wayword.ppo.network import ActorCritic, Outputs
from wayword.ppo.preprocessor import Preprocessor
from wayword.ppo.rollout import Rollout
from wayword.ppo.settings import RunSettings

_VF_COEF = 0.5
"""The weight of the value loss, c1. The paper's c2 is the setting `entropy`, and ε is `clip`."""

_MAX_GRAD_NORM = 0.5

_CLONING_RATE, _CLONING_BATCH = 3e-3, 256
"""The initial learning rate and the minibatch size of behaviour cloning."""

_MAX_SCALED_REWARD = 10.0
"""A normalised reward is clipped to this size, as in Stable-Baselines3's `VecNormalize`."""

_RND_FORGETTING = {"fast": 0.1, "paper": 0.0}
"""For each preset, the minimum weight of a new rollout in RND's running variance.

If it is 0, all rollouts have equal weight.
"""


@dataclass(frozen=True)
class UpdateStats:
    """The metrics of one update, each a mean over its rollout.

    Attributes:
        loss: The loss `-L` in the last epoch.
        intrinsic_reward: RND's scaled reward for a step, if RND is on.
        confidence: The probability of the likeliest action, if the actions are discrete.
        entropy: The entropy of the policy that collected the rollout.
        approx_kl: The KL divergence of the last epoch's policy from the old policy, estimated as
            `E[ratio - 1 - log ratio]` (http://joschu.net/blog/kl-approx.html).
        clip_fraction: The fraction of the last epoch's ratios that were outside the clip range.
        explained_variance: `1 - Var[V_target - V] / Var[V_target]` of the reward's value heads,
            before the update. It is `None` if the targets are constant.
    """

    loss: float
    intrinsic_reward: float | None
    confidence: float | None
    entropy: float
    approx_kl: float
    clip_fraction: float
    explained_variance: float | None


def gae(
    rewards: Floats,
    values: Floats,
    next_values: Floats,
    terminated: Bools,
    truncated: Bools,
    gamma: float | Floats,
    gae_lambda: float,
) -> Floats:
    """Estimate the advantages `[T, B, heads]` from rewards and values of that shape.

    `next_values` are the values of each step's next observation, before any reset. A truncated
    step bootstraps from its next value, and a terminated step does not. Neither takes any advantage
    from the next episode. The flags are `[T, B]`. `gamma` is one discount, or one for each head.
    """
    deltas = rewards + gamma * next_values * ~terminated[..., None] - values
    decay = gamma * gae_lambda * ~(terminated | truncated)[..., None]
    advantages, next_advantage = np.empty_like(deltas), np.zeros_like(deltas[0])
    for t in reversed(range(len(deltas))):
        advantages[t] = next_advantage = deltas[t] + decay[t] * next_advantage
    return advantages


class PPO(nn.Module):
    """PPO's update, with the network, RND and the running scales of the rewards.

    The reward gets `reward_heads` value heads. Each signal gets one head, and its discount from
    `signal_gammas`.
    """

    def __init__(
        self,
        settings: RunSettings,
        preprocessor: Preprocessor,
        reward_heads: int,
        signal_gammas: Sequence[float],
        device: torch.device,
    ) -> None:
        super().__init__()
        self.settings, self._reward_heads = settings, reward_heads
        explores = settings.explore == "rnd"
        self._gammas = np.array([*[settings.gamma] * reward_heads, *signal_gammas])
        heads = len(self._gammas) + explores
        self.network = ActorCritic(
            preprocessor, heads, settings.normalise, settings.hidden, settings.critic
        )
        # These names are the keys of stored checkpoints. `novelty` is the RND module.
        self.novelty = None
        if explores:
            self.novelty = rnd.RND(preprocessor, settings.envs, _RND_FORGETTING[settings.preset])
        self.scale = ReturnScale(settings.envs, settings.gamma) if settings.normalise else None
        self.signal_scales = nn.ModuleList(
            ReturnScale(settings.envs, gamma) for gamma in signal_gammas
        )
        self.to(device)
        self._gradient = _flat_gradient(self.network)
        self.optimiser = torch.optim.Adam(
            [weight for weight in self.parameters() if weight.requires_grad],
            eps=1e-5,
            fused=has_foreach(device),
        )

    @np.errstate(over="ignore", invalid="ignore")
    def update(
        self, rollout: Rollout, weights: Floats, learning_rate: float, rng: np.random.Generator
    ) -> UpdateStats:
        """Learn from a rollout. `weights[heads]` are the weights of the value heads' advantages.

        Raises:
            FloatingPointError: If a loss or a weight is not finite. The weights are then unusable.
        """
        settings, network = self.settings, self.network
        bonus = self.novelty(rollout) if self.novelty and settings.intrinsic else None

        # 1. The advantages, and the old policy's log-probability of each action.
        head_advantages, returns = self.advantages(rollout, bonus and bonus.reward)
        advantages = rollout.flat(head_advantages @ weights)
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        obs = {name: rollout.flat(array) for name, array in rollout.obs.items()}
        policy, values = np.split(rollout.flat(rollout.outputs[:-1]), [-network.heads], axis=1)
        actions, returns = rollout.flat(rollout.actions), rollout.flat(returns)
        likelihood = network.distribution.likelihood(policy, actions)
        old = {
            "actions": actions,
            "log_prob": likelihood.log_prob,
            "advantages": advantages.astype(np.float32),
            "returns": returns.astype(np.float32),
        }

        # 2. K epochs of minibatches.
        self.optimiser.param_groups[0]["lr"] = learning_rate
        forward = network.minibatches(obs)
        for _ in range(settings.epochs):
            order, losses, log_ratios = rng.permutation(len(actions)), [], []
            for rows in np.array_split(order, min(settings.minibatches, len(order))):
                outputs, backward = forward(rows)
                minibatch = {name: array.take(rows, axis=0) for name, array in old.items()}
                loss, gradient, log_ratio = self.loss(outputs, minibatch)
                losses.append(loss)
                log_ratios.append(log_ratio)
                backward(gradient)
                if self.novelty and bonus:
                    torch.autograd.backward(self.novelty.loss(bonus, rows))
                self._step()
        network.observe(obs)

        loss, log_ratio = float(np.mean(losses)), np.concatenate(log_ratios)
        if not math.isfinite(loss + sum(value.sum() for value in self.state_dict().values())):
            raise FloatingPointError
        values, returns = (each[:, : self._reward_heads].sum(axis=1) for each in (values, returns))
        return UpdateStats(
            loss=loss,
            intrinsic_reward=bonus and float(bonus.reward.mean()),
            confidence=network.distribution.confidence(policy),
            entropy=float(likelihood.entropy.mean()),
            approx_kl=float(np.mean(np.expm1(log_ratio) - log_ratio)),
            clip_fraction=float(np.mean(abs(np.expm1(log_ratio)) > settings.clip)),
            explained_variance=_explained_variance(values, returns),
        )

    def advantages(self, rollout: Rollout, intrinsic: Floats | None) -> tuple[Floats, Floats]:
        """Step 1: each value head's advantages and targets, both `[T, B, heads]`."""
        network, gae_lambda, truncated = self.network, self.settings.gae_lambda, rollout.truncated
        values = rollout.outputs[..., -network.heads :].astype(np.float64)
        rewards, next_values = self._scaled_rewards(rollout), values[1:].copy()
        if truncated.any():
            last = network.predict({name: x[truncated] for name, x in rollout.next_obs.items()})
            next_values[truncated] = last[:, -network.heads :]
        heads = rewards.shape[2]
        advantages = gae(
            rewards,
            values[:-1, :, :heads],
            next_values[..., :heads],
            rollout.terminated,
            truncated,
            self._gammas,
            gae_lambda,
        )
        if intrinsic is not None:
            # The intrinsic return is non-episodic. Otherwise the agent would avoid risky
            # exploration, since dying would end its intrinsic reward.
            rewards, rnd_values = intrinsic[..., None], values[..., heads:]
            no_ends = np.zeros_like(truncated)
            rnd_advantages = gae(
                rewards, rnd_values[:-1], rnd_values[1:], no_ends, no_ends, rnd.GAMMA, gae_lambda
            )
            advantages = np.dstack([advantages, rnd_advantages])
        elif self.novelty:
            advantages = np.dstack([advantages, np.zeros(truncated.shape)])
        return advantages, advantages + values[:-1]

    def loss(self, outputs: Outputs, old: Arrays) -> tuple[float, Outputs, Outputs]:
        """Step 2: return a minibatch's loss `-L`, `d loss / d outputs`, and each log ratio."""
        heads, epsilon, c2 = self.network.heads, self.settings.clip, self.settings.entropy
        new = self.network.distribution.likelihood(outputs[:, :-heads], old["actions"])
        log_ratio = new.log_prob - old["log_prob"]
        ratio, errors = np.exp(log_ratio), outputs[:, -heads:] - old["returns"]
        unclipped = ratio * old["advantages"]
        clipped = ratio.clip(1 - epsilon, 1 + epsilon) * old["advantages"]
        objective = np.minimum(unclipped, clipped).sum()
        loss = _VF_COEF * np.square(errors).sum() - objective - c2 * new.entropy.sum()

        # Where the clipped term is the smaller, the gradient is 0. Elsewhere ∇ratio = ratio ∇log π.
        slope = np.where(unclipped <= clipped, unclipped, 0)[:, None]
        policy_gradient = -slope * new.log_prob_gradient - c2 * new.entropy_gradient
        gradient = np.concatenate([policy_gradient, 2 * _VF_COEF * errors], axis=1)
        return float(loss) / len(outputs), gradient / len(outputs), log_ratio

    def imitate(
        self, obs: Arrays, actions: NDArray[Any], updates: int, rng: np.random.Generator
    ) -> None:
        """Behaviour cloning: maximise `E[log π(a | s)]`, with a Gaussian's `log_std` fixed."""
        network = self.network
        network.observe(obs)
        forward, width = network.minibatches(obs), network.preprocessor.actions.width
        for update in range(updates):
            self.optimiser.param_groups[0]["lr"] = _CLONING_RATE * (1 - update / updates)
            rows = rng.integers(len(actions), size=_CLONING_BATCH)
            outputs, backward = forward(rows)
            policy = outputs[:, : -network.heads]
            likelihood = network.distribution.likelihood(policy, actions[rows])
            gradient = np.zeros_like(outputs)
            log_prob_gradient = likelihood.log_prob_gradient[:, -width:]
            gradient[:, -network.heads - width : -network.heads] = -log_prob_gradient / len(rows)
            backward(gradient)
            self._step()

    def _step(self) -> None:
        """Clip the network's gradient, take a step of Adam, and clear every gradient."""
        norm = math.sqrt(self._gradient @ self._gradient)
        if norm > _MAX_GRAD_NORM:
            self._gradient *= _MAX_GRAD_NORM / norm
        self.optimiser.step()
        self._gradient.zero_()
        if self.novelty:
            self.novelty.predictor.zero_grad()

    def _scaled_rewards(self, rollout: Rollout) -> Floats:
        """`[T, B, heads]`: the reward and the signals.

        Each is divided by the running standard deviation of its discounted return. The reward is
        left unscaled if `normalise` is off.
        """
        ended = rollout.terminated | rollout.truncated

        def scaled(rewards: Floats, scale: nn.Module | None) -> Floats:
            if scale is None:
                return rewards
            std = max(scale(rewards.sum(axis=2), ended), 1e-4)
            return np.asarray(np.clip(rewards / std, -_MAX_SCALED_REWARD, _MAX_SCALED_REWARD))

        signals = (
            scaled(rollout.signals[..., [number]], scale)
            for number, scale in enumerate(self.signal_scales)
        )
        return np.dstack([scaled(rollout.rewards, self.scale), *signals])


def _flat_gradient(network: nn.Module) -> Tensor:
    """Make each weight's `grad` a view of one tensor, so that one operation clips or clears all."""
    weights = list(network.parameters())
    flat = weights[0].new_zeros(sum(weight.numel() for weight in weights))
    offset = 0
    for weight in weights:
        weight.grad = flat.as_strided(weight.shape, weight.stride(), offset)
        offset += weight.numel()
    return flat


def _explained_variance(values: Floats, targets: Floats) -> float | None:
    return float(1 - (targets - values).var() / targets.var()) if targets.var() else None
