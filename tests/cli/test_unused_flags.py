"""A setting that would have no effect is refused, and every accepted setting has an effect."""

import itertools

import gymnasium as gym
import numpy as np
import pytest
from made_pairs import write_pairs
from support import ROOT, read

import wayword

SHAPE = "shape train --steps 32 --envs 4 --no-pictures --out {out} --task"
NAV = "nav train --data {data} --logs expert --updates 1 --width 16 --out {out} --method"
MATCHER = (
    "matcher train --pairs {pairs} --encoder {encoder} --test-games 4 --validation-games 3 "
    "--updates 1 --members 1 --out {out}"
)


@pytest.mark.parametrize(
    ("line", "flag"),
    [
        (f"{SHAPE} toys:Corridor --reward toys:progress", "--pay repeat"),
        (f"{SHAPE} toys:Corridor --reward env", "--match full"),
        (f"{SHAPE} toys:Corridor --reward none", "--order any"),
        (f"{SHAPE} toys:Corridor --reward none", "--repair once"),
        (f"{SHAPE} toys:Corridor --reward none", "--intrinsic 2"),
        (f"{SHAPE} montezuma/a1 --reward rule1", "--alpha 2"),
        (f"{SHAPE} montezuma/a1 --reward rule1", "--threshold 0.5"),
        (f"{SHAPE} montezuma/a1 --reward rule1 --repair bimi", "--coverage 0.5"),
        ("audit --calls 100 --task toys:Corridor --reward toys:progress", "--pay potential"),
        ("audit --calls 100 --task toys:Corridor --reward toys:progress", "--alpha 2"),
        (f"{NAV} bc", "--cross-layers 2"),
        (f"{NAV} bc", "--language-layers 1"),
        (f"{NAV} stitch", "--language-layers 3"),
        (f"{NAV} stitch --agent lstm", "--progress 2"),
        (f"{NAV} bc", "--draw 1"),
        ("nav eval {run} --split val_seen", "--return-start mean"),
        (MATCHER, "--no-pretrain"),
        (MATCHER, "--detector none"),
        (MATCHER, "--episodes 70"),
        (MATCHER, "--vision-updates 3"),
        ("report {stored}/run-1-shaping --out {out}", "--split test"),
    ],
    ids=lambda text: text[-24:],
)
def test_a_flag_without_effect_exits_2_and_is_named(
    cli, houses, run, encoder, tmp_path, line, flag
):
    places = {"data": houses, "run": run, "encoder": encoder, "stored": ROOT / "tests/stored"}
    places |= {"pairs": write_pairs(tmp_path / "pairs", 6), "out": tmp_path / "out"}
    result = cli(*(word.format(**places) for word in f"{line} {flag}".split()))
    assert (result.code, (tmp_path / "out").exists()) == (2, False)
    assert flag.split()[0] in result.err


class Clock(gym.Env):
    """An environment of 60 steps, whose frames show the step's number."""

    render_mode, observation_space, action_space = "rgb_array", *[gym.spaces.Discrete(61)] * 2

    def reset(self, **options):
        self.time = 0
        return 0, {}

    def step(self, action):
        self.time += 1
        return self.time, 0.0, self.time == 60, False, {}

    def render(self):
        return np.full((1, 1, 3), self.time, np.uint8)


SCORES = np.random.default_rng(0).random((61, 3)) * np.linspace(0.3, 1, 61)[:, None]


def plain(observation, action, next_observation, info):
    return SCORES[next_observation, 0]


def stepwise(observation, action, next_observation, info):
    return SCORES[next_observation]


def scored(clips, sentences):
    return SCORES[clips[:, -1, 0, 0, 0]]


stepwise.steps, stepwise.calibration = 3, list(np.linspace(0.3, 0.9, 40))
MATCHED = {"instruction": "Go left. Go right. Jump."}


@pytest.mark.parametrize(
    ("reward", "bases"),
    [
        (plain, [{}]),
        (stepwise, [{}]),
        *(
            (
                wayword.FrameMatcher(scored, frames=1, every=1, calibration=calibration),
                [
                    {"pay": pay, "order": order, **MATCHED}
                    for pay, order in (
                        ("potential", "any"),
                        ("repeat", "strict"),
                        ("repeat", "any"),
                    )
                ],
            )
            for calibration in ((), stepwise.calibration)
        ),
    ],
    ids=["plain", "stepwise", "matcher", "calibrated matcher"],
)
def test_a_number_is_accepted_exactly_where_it_changes_the_reward(reward, bases, monkeypatch):
    def rewards(**settings):
        env = wayword.add_reward(Clock(), reward, **settings)
        env.reset(seed=0)
        return [env.step(0)[1] for _ in range(60)]

    def is_accepted(**settings):
        try:
            return bool(wayword.add_reward(Clock(), reward, **settings))
        except wayword.InputError:
            return False

    repairs = "conformal", "threshold", "order", "bimi", "once", "potential"
    chosen = [some for count in range(3) for some in itertools.combinations(repairs, count)]
    valid = [s for b in bases for r in chosen if is_accepted(**(s := b | {"repair": r}))]
    changes = [{"alpha": 2.0}, {"threshold": 0.2}, {"coverage": 0.2}]
    accepted = [is_accepted(**settings, **change) for settings in valid for change in changes]
    monkeypatch.setattr("wayword.rewards.wrapping.refuse_unused", lambda *_: None, raising=False)
    differs = [
        usual != rewards(**s, **change)
        for s in valid
        for usual in [rewards(**s)]
        for change in changes
    ]
    assert accepted == differs
    assert len(set(accepted)) == 2


def test_a_stored_config_can_be_given_whole_to_a_new_run(run, tmp_path):
    settings = wayword.TrainSettings(**read(run / "config.json")["settings"] | {"updates": 1})
    assert settings.language_layers
    assert wayword.train(settings, tmp_path / "again")["updates"] == 1
