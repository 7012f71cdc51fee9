"""A corridor with a picture in each place, and what transformers itself says of those pictures."""

import gymnasium as gym
import numpy as np
import torch
import transformers
from made_models import WORDS
from PIL import Image

import wayword

SENTENCE, OTHER = "the lamp is lit", "a dark room"
FRAMES = np.random.default_rng(0).integers(0, 256, (6, 2, 2, 3), dtype=np.uint8)
FRAMES = FRAMES.repeat(8, axis=1).repeat(8, axis=2)
WALK = [1, 1, 0, 1, 1, 0, 0, 1, 1, 1, 1]
PLACES = np.cumsum(2 * np.array(WALK) - 1)
DEMO = {"seed": 0, "actions": [1] * 5}


class Corridor(gym.Env):
    """Six places with a picture each. The last is the goal."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012
    observation_space, action_space = gym.spaces.Discrete(6), gym.spaces.Discrete(2)

    def __init__(self, render_mode="rgb_array", frames=FRAMES, prize=1.0):
        self.render_mode, self.frames, self.prize = render_mode, frames, prize

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.time = 0
        return 0, {}

    def step(self, action):
        self.place, self.time = max(self.place + 2 * int(action) - 1, 0), self.time + 1
        success = self.place == 5
        return self.place, self.prize * success, success, self.time >= 30, {"success": success}

    def render(self):
        return self.frames[self.place]


def shaping_of(folder, env=None, instruction=SENTENCE, **settings):
    env = wayword.add_reward(env or Corridor(), f"hf:{folder}", instruction=instruction, **settings)
    env.reset(seed=0)
    return np.array([env.step(action)[4]["shaping"] for action in WALK])


def cosines(folder, sentences, frames=FRAMES, length=8):
    """Return the cosines from the model's own forward pass."""
    inputs = transformers.AutoProcessor.from_pretrained(folder)(
        text=sentences,
        images=[Image.fromarray(frame) for frame in frames],
        padding="max_length",
        max_length=length,
        return_tensors="pt",
    )
    with torch.no_grad():
        output = transformers.AutoModel.from_pretrained(folder)(**inputs)
    return (output.image_embeds @ output.text_embeds.T).double().numpy()


def yes_probabilities(folder, frames=FRAMES):
    """Return P(yes) from the judge's own forward pass. Its tokenizer adds any BOS token."""
    processor = transformers.AutoProcessor.from_pretrained(folder)
    judge = transformers.AutoModelForImageTextToText.from_pretrained(folder)
    probabilities = []
    for frame in frames:
        text = "<image> is the lamp lit? Answer yes or no."
        inputs = processor(text=text, images=Image.fromarray(frame), return_tensors="pt")
        output = dict(zip(WORDS, judge(**inputs).logits[0, -1].softmax(0).tolist(), strict=False))
        yes = output["yes"] + output["Yes"]
        probabilities.append(yes / (yes + output["no"] + output["No"]))
    return np.array(probabilities)
