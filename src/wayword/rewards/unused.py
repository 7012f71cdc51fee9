"""Find the settings that have no effect on a given reward, so that giving one can be an error."""

from collections.abc import Mapping
from typing import Any

from wayword.common.plugins import find_plugin, is_plugin
from wayword.common.runs.settings import Unused, defaults_of
from wayword.rewards.build import NAMES, RULES, Source, is_matcher, is_pretrained, matcher_folder
from wayword.rewards.matcher.settings import JOB as MATCHER
from wayword.rewards.repairs.registry import REPAIRS
from wayword.rewards.settings import RewardSettings

DEMOS_PURPOSE = "they calibrate a pretrained model's threshold for --repair conformal or bimi"


def unused_by_reward(source: Source, values: Mapping[str, Any]) -> Unused:
    """Return each setting that a reward ignores under these values, with the reason.

    `values` holds the settings by name. Keep this function consistent with `repairs.chain`, where
    the settings take effect.
    """
    values = defaults_of(RewardSettings) | dict(values)
    is_model, is_rule = is_matcher(source), isinstance(source, str) and source in RULES
    # The setting `pay` says how often a step of the instruction can be rewarded.
    accepts_pay = is_model or is_rule or source == "vector"
    pay = values["pay"] if accepts_pay else None
    repairs = set() if source == "none" else set(values["repair"])
    is_hf, has_demos = is_pretrained(source), values.get("demos") is not None
    is_calibrated = "bimi" in repairs and (has_demos if is_hf else _is_calibrated(source))
    is_conformal = "conformal" in repairs or is_calibrated
    # A model's scores need a threshold only if the reward depends on whether a sentence is done.
    if values["order"] != "any":
        needs_done_flag = True
    elif is_hf:
        needs_done_flag = pay == "released"
    else:
        needs_done_flag = pay != "repeat" or bool(repairs)
    used_by_repairs = {
        name for key in REPAIRS if key in (pay, *repairs) for name in REPAIRS[key].uses
    }
    has_threshold = "threshold" in used_by_repairs or (is_model and needs_done_flag)
    settings = {
        "pay": (accepts_pay, "it is for rules and matchers; --repair changes any other reward"),
        "match": (is_rule, "it is for rule1, rule2 and rule3"),
        "order": (is_rule or is_model, "it is for rule1, rule2, rule3 and matchers"),
        "instruction": (is_model, "it is for a matcher; a rule reads its task"),
        "negatives": (is_hf, "they are for a pretrained model, hf:MODEL"),
        "baseline": (is_hf, "it is for a pretrained model, hf:MODEL"),
        "projection": (is_hf and values["baseline"], "it needs a --baseline"),
        "repair": (source != "none", "the reward none has nothing to repair"),
        "weights": (not accepts_pay, "they are for named terms, which rules and matchers lack"),
        "shaping_weight": (
            source != "none" and not (values["terms"] or values["weights"]),
            "the reward none has nothing to weigh, and named terms take --weights",
        ),
        "reward_args": (source not in NAMES and not is_model, "they are for your own reward"),
        "alpha": ("alpha" in used_by_repairs, "it scales a potential, and this reward uses none"),
        "threshold": (
            has_threshold and not is_conformal,
            "it is for matchers, --repair threshold and --repair bimi, unless a conformal "
            "threshold replaces it",
        ),
        "coverage": (
            is_conformal or is_calibrated is None,
            "it is for --repair conformal, and for --repair bimi on a reward with a calibration",
        ),
    }
    return {name: purpose for name, (is_used, purpose) in settings.items() if not is_used}


def _is_calibrated(source: Source) -> bool | None:
    """Return whether a reward has calibration scores, or `None` for an uninstantiated class."""
    if source in NAMES:
        return False
    if source == MATCHER or matcher_folder(source):
        return True
    reward = find_plugin(source) if isinstance(source, str) and is_plugin(source) else source
    return None if isinstance(reward, type) else len(getattr(reward, "calibration", ())) > 0
