"""Build an agent from its name."""

from pkgutil import resolve_name

from torch import nn

from wayword.common.errors import require, user_code_error
from wayword.common.plugins import load_plugin
from wayword.navigation.agents.ensemble import AgentEnsemble
from wayword.navigation.agents.registry import AGENTS
from wayword.navigation.agents.spec import AgentSpec


def build_agent(name: str, spec: AgentSpec, members: int | None = None) -> nn.Module:
    """Build a built-in agent or a user's `module:object`, or an ensemble of `members` of them."""
    if members and members > 1:
        return AgentEnsemble(build_agent(name, spec) for _ in range(members))
    if name in AGENTS:
        built_in: nn.Module = resolve_name(AGENTS[name].import_path)(spec)
        return built_in
    make = load_plugin(name)
    try:
        agent: nn.Module = make(spec)
    except Exception as error:
        raise user_code_error(f"{name}: calling it with an AgentSpec", error) from error
    require(
        isinstance(agent, nn.Module),
        f"{name}: returned a {type(agent).__name__}, not a torch module",
    )
    return agent
