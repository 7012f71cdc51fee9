"""PPO's actor-critic network."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from wayword.common.arrays import Arrays, Ints
from wayword.ppo.distributions import Categorical, Gaussian
from wayword.ppo.encoders import MissionReader, TextReader, initialised, mlp
from wayword.ppo.images import Convolutions
from wayword.ppo.moments import CLIP, Moments
from wayword.ppo.numpy_mlp import Backward, NumpyMlps
from wayword.ppo.preprocessor import Preprocessor

Inputs = dict[str, Any]
"""A batch of the network's inputs by name: tensors, and `Images` under `image`."""

Outputs = NDArray[np.float32]
"""`[B, n + heads]`: the action distribution's `n` parameters, then each value head's output."""

Critic = Literal["shared", "separate"]

HIDDEN = {"shared": (128, 64), "separate": (128, 128)}
HIDDEN_FOR_IMAGES = (512,)

_INITIAL_LOG_STD = {"shared": -0.5, "separate": 0.0}
"""The initial `log_std` of a Gaussian policy.

The key is the kind of critic. Continuous control uses a separate critic by default, and starts from
0 because, with less action noise, Hopper often learns only to fall forwards.
"""


class ActorCritic(nn.Module):
    """Observation encoders, followed by a policy head and `heads` value heads.

    Args:
        preprocessor: The source of the shapes of the inputs and the actions.
        heads: The number of value heads. Each reward, including RND's, has one head.
        normalise: Standardise the vector and the image inputs by running statistics, which
            `observe` updates.
        hidden: The widths of the hidden layers, in place of the default ones.
        critic: With `shared`, one MLP of ReLUs feeds the policy and the values. With `separate`,
            each has an MLP of tanh units, as is usual in continuous control.

    Attributes:
        uses_bfloat16: Whether the encoders and the hidden layers compute in bfloat16.
    """

    def __init__(
        self,
        preprocessor: Preprocessor,
        heads: int,
        normalise: bool,
        hidden: tuple[int, ...] = (),
        critic: Critic = "shared",
    ) -> None:
        super().__init__()
        self.preprocessor, self.heads, self.uses_bfloat16 = preprocessor, heads, False
        vector, image, cells = preprocessor.width, preprocessor.image, preprocessor.cells
        # The names of the modules and the parameters are the keys of stored checkpoints. `eyes`
        # encodes images, `reader` encodes BabyAI's view and mission, `moments` and `pixels` hold
        # the running statistics of the vector and the image, and `log_spread` is a Gaussian's
        # `log_std`.
        self.moments = Moments(vector) if normalise and vector else None
        self.pixels = Moments(*image) if normalise and image else None
        self.eyes = Convolutions(*image) if image else None
        self.reader = MissionReader(cells, preprocessor.is_grid) if cells else None
        self.text = TextReader(preprocessor.texts) if preprocessor.texts else None
        encoders = self.eyes, self.reader, self.text
        width = vector + sum(encoder.width for encoder in encoders if encoder)
        hidden = hidden or (HIDDEN_FOR_IMAGES if image else HIDDEN[critic])

        # The small gain makes an untrained agent act at random, and predict values near 0.
        actions, is_shared = preprocessor.actions, critic == "shared"
        self.trunk = mlp(width, *hidden, activation=nn.ReLU if is_shared else nn.Tanh)
        outputs = actions.width + heads if is_shared else actions.width
        self.head = initialised(nn.Linear(hidden[-1], outputs), gain=0.01)
        self.critic = None
        if not is_shared:
            self.critic = mlp(width, *hidden, activation=nn.Tanh)
            self.critic.append(initialised(nn.Linear(hidden[-1], heads), gain=1.0))
        self.distribution = Categorical(actions.counts) if actions.counts else Gaussian()
        log_std = torch.full((actions.width,), _INITIAL_LOG_STD[critic])
        self.log_spread = None if actions.counts else nn.Parameter(log_std)

    @property
    def device(self) -> torch.device:
        return self.head.weight.device

    def forward(self, inputs: Inputs) -> Tensor:
        """Return the `Outputs` as a tensor."""
        if self.uses_bfloat16:
            with torch.autocast(self.device.type, torch.bfloat16):
                features = self._features(inputs)
                hidden = self.trunk(features).float()
        else:
            features = self._features(inputs)
            hidden = self.trunk(features)
        parts = [] if self.log_spread is None else [self.log_spread.expand(len(hidden), -1)]
        parts.append(self.head(hidden))
        if self.critic:
            parts.append(self.critic(features))
        return torch.cat(parts, dim=1)

    def _features(self, inputs: Inputs) -> Tensor:
        parts = [self.moments(inputs["vector"]) if self.moments else inputs["vector"]]
        if self.eyes:
            parts.append(self.eyes(inputs["image"], self.pixels))
        if self.reader:
            parts.append(self.reader(inputs["cells"], inputs["mission"]))
        if self.text:
            parts.append(self.text(inputs["text"]))
        features: Tensor = torch.cat(parts, dim=1) if len(parts) > 1 else parts[0]
        return features

    def observe(self, arrays: Arrays) -> None:
        """Update the running statistics, between rollouts."""
        if self.moments:
            self.moments.update(torch.from_numpy(arrays["vector"]).to(self.device))
        if self.pixels:
            self.pixels.update_pixels(torch.from_numpy(arrays["image"]).to(self.device))

    def predict(self, arrays: Arrays) -> Outputs:
        """Run `forward` on NumPy arrays, with no gradient."""
        with torch.inference_mode():
            return self.forward(self._tensors(arrays)).cpu().numpy()

    def predictor(self) -> Callable[[Arrays], Outputs]:
        """Return a faster `predict` for many calls, which is valid until the weights change."""
        if self._runs_in_numpy:
            mlps, standardise = self._in_numpy()
            return lambda arrays: mlps(standardise(arrays["vector"]))[0]  # Drop the backward pass.
        if self.uses_bfloat16 and self.eyes:
            # Autocast would convert these weights again at every step.
            bfloat16_copy = deepcopy(self)
            nn.ModuleList(filter(None, [bfloat16_copy.eyes, bfloat16_copy.trunk])).bfloat16()
            return bfloat16_copy.predict
        return self.predict

    def minibatches(self, arrays: Arrays) -> Callable[[Ints], tuple[Outputs, Backward]]:
        """Prepare a rollout's inputs, and return a function `rows -> (outputs, backward)`.

        The `grad` of every weight must be zero before `backward` is called.
        """
        if self._runs_in_numpy:
            mlps, standardise = self._in_numpy()
            vectors = standardise(arrays["vector"])
            return lambda rows: mlps(vectors.take(rows, axis=0))
        inputs = self._tensors({name: array for name, array in arrays.items() if name != "image"})
        if self.eyes:
            inputs["image"] = self.eyes.prepare(arrays["image"])

        def minibatch(rows: Ints) -> tuple[Outputs, Backward]:
            index = torch.from_numpy(rows).to(self.device)
            outputs = self({name: part.index_select(0, index) for name, part in inputs.items()})
            return outputs.numpy(force=True), lambda g: outputs.backward(outputs.new_tensor(g))

        return minibatch

    def sample(self, outputs: Outputs, rng: np.random.Generator | None) -> NDArray[Any]:
        """Sample actions from the outputs of `predict`. If `rng` is `None`, take the likeliest."""
        return self.distribution.sample(outputs[:, : -self.heads], rng)

    def start_from(self, other: "ActorCritic") -> None:
        """Copy another network's weights. Skip the value heads if their number differs."""
        weights, policy_rows = self.state_dict(), slice(self.preprocessor.actions.width)
        for name, weight in other.state_dict().items():
            if weights[name].shape == weight.shape:
                weights[name].copy_(weight)
            elif name.startswith("head."):
                weights[name][policy_rows] = weight[policy_rows]

    @property
    def _runs_in_numpy(self) -> bool:
        """Whether the network is only MLPs on the CPU, which run faster in NumPy."""
        return not (self.eyes or self.reader or self.text) and self.device.type == "cpu"

    def _in_numpy(self) -> tuple[NumpyMlps, Callable[[Outputs], Outputs]]:
        """Return the MLPs in NumPy, and the function that standardises their input."""
        stacks: list[Any] = [self.log_spread, [*self.trunk, self.head], self.critic]
        mlps = NumpyMlps([stack for stack in stacks if stack is not None])
        if self.moments is None:
            return mlps, lambda vectors: vectors
        mean, divisor = self.moments.mean.numpy(), self.moments.divisor.numpy()
        return mlps, lambda x: np.minimum(np.maximum((x - mean) / divisor, -CLIP), CLIP)

    def _tensors(self, arrays: Arrays) -> Inputs:
        return {name: torch.from_numpy(array).to(self.device) for name, array in arrays.items()}
