"""The keywords that `add_reward`, `make_env` and `audit_reward` take from the settings."""

from dataclasses import fields

import pytest
import toys

import wayword
from wayword.rewards.keywords import RewardKeywords
from wayword.rewards.settings import TaskSettings


def test_the_typed_keywords_are_the_fields_of_the_settings():
    positional_or_unused = {"task", "reward", "success", "success_at"}
    expected = {field.name for field in fields(TaskSettings)} - positional_or_unused
    assert RewardKeywords.__optional_keys__ == expected


@pytest.mark.parametrize("function", [wayword.add_reward, wayword.audit_reward])
def test_help_gives_a_keyword_the_docstring_of_its_field(function):
    arguments, _, _ = function.__doc__.partition("Returns:")
    assert "\n    alpha: The factor by which potential-based shaping scales" in arguments


def test_a_setting_of_another_function_is_an_unknown_keyword():
    with pytest.raises(wayword.InputError, match="unknown key 'tolerance'"):
        wayword.add_reward(toys.Corridor(), "env", tolerance=0.2)
    with pytest.raises(wayword.InputError, match="unknown key 'task'"):
        wayword.audit_reward(toys.Corridor, task="montezuma/a1")
