"""The keywords that `add_reward`, `make_env` and `audit_reward` take from the settings."""

import pytest
import toys

import wayword


@pytest.mark.parametrize("function", [wayword.add_reward, wayword.audit_reward])
def test_help_gives_a_keyword_the_docstring_of_its_field(function):
    arguments, _, _ = function.__doc__.partition("Returns:")
    assert "\n    alpha: The factor by which potential-based shaping scales" in arguments


def test_a_setting_of_another_function_is_an_unknown_keyword():
    with pytest.raises(wayword.InputError, match="unknown key 'tolerance'"):
        wayword.add_reward(toys.Corridor(), "env", tolerance=0.2)
    with pytest.raises(wayword.InputError, match="unknown key 'task'"):
        wayword.audit_reward(toys.Corridor, task="montezuma/a1")
