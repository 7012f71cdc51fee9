"""A user's token, method and kind of log, and IQL as the worked example."""

import ast
import json
import shutil
import sys
from pathlib import Path

import methods
import numpy as np
import pytest
import torch
from support import entry, read, tiny, write_data_folder
from torch import nn

import wayword
from wayword.navigation.training import iql


def weights(houses, out, **changes):
    return wayword.train(tiny(houses, **changes), out)["weights_sha256"]


def test_a_users_copy_of_a_built_in_method_gives_the_same_weights(houses, tmp_path):
    sparse, bc = (weights(houses, tmp_path / name, method=name) for name in ("sparse", "bc"))
    assert weights(houses, tmp_path / "a", method="methods:Signed") == sparse
    assert weights(houses, tmp_path / "b", method=methods.Signed()) == sparse
    assert weights(houses, tmp_path / "c", method=methods.Signed, method_args={"size": 2}) != sparse
    assert weights(houses, tmp_path / "d", method=methods.cloning) == bc
    assert wayword.load(tmp_path / "c").trained.token.at_test(np.ones(1), np.zeros(1), 0) == 2


def test_logs_can_have_any_noise_or_be_of_a_users_kind(houses, cli, tmp_path):
    episodes = wayword.Dataset(houses).episodes("train")
    expert, none, half, full = (
        wayword.make_log(episodes, k) for k in ("expert", "noisy0", "noisy50", "noisy100")
    )
    assert none.fingerprint == expert.fingerprint
    first, taught = half.actions[:, 0], expert.actions[:, 0]
    degree = (episodes.graph.neighbour[episodes.reference.start] >= 0).sum(axis=1)
    assert (first != taught).mean() == pytest.approx(0.5 * (1 - 1 / degree).mean(), abs=0.05)
    assert not full.stopped.any()

    flags = "--data", houses, "--out", tmp_path / "log.parquet"
    assert cli("nav", "log", "--kind", "methods:hasty", "--log-args", "moves=2", *flags).code == 0
    log = wayword.read_log(tmp_path / "log.parquet")
    assert (log.kind, log.made_by["log_args"]) == ("methods:hasty", {"moves": 2})
    assert set(log.paths.lengths) == {3}
    from_file = weights(houses, tmp_path / "a", logs=str(tmp_path / "log.parquet"))
    assert weights(houses, tmp_path / "b", logs=methods.hasty, log_args={"moves": 2}) == from_file

    assert cli("nav", "log", "--kind", "expert", "--policy", "methods:leftwards", *flags).code == 0
    assert wayword.read_log(tmp_path / "log.parquet").made_by["teacher"] == "methods:leftwards"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("noisy101 bc", "from 0 to 100"),
        ("methods:leftwards bc", "a kind of log has policy(episodes, teacher, seed)"),
        ("methods:Signed bc", "methods:Signed: has no policy"),
        ("methods:hasty bc --log-args move=1", "unknown argument 'move'; it takes moves"),
        ("expert bc --log-args moves=1", "--log-args would have no effect"),
        ("expert sparse --method-args size=1", "--method-args would have no effect"),
        (
            "expert methods:Short",
            "in_training returned the shape (2, 2); expected the shape (2, 3)",
        ),
        ("expert methods:np", "is neither a method nor a token"),
        ("expert methods:unreduced", "must be a scalar tensor"),
        ("expert iql --method-args tau=1", "unknown argument 'tau'; it takes gamma, expectile"),
        ("expert iql --method-args gamma=2", "are from 0 to 1"),
    ],
)
def test_a_plugin_of_the_wrong_shape_is_refused_before_training(
    houses, cli, tmp_path, flags, message
):
    logs, method, *rest = flags.split()
    flags = "--data", houses, "--logs", logs, "--method", method, "--out", tmp_path / "run"
    result = cli("nav", "train", *flags, *rest)
    assert result.code == 2
    assert message in result.err
    assert not (tmp_path / "run").exists()


@pytest.fixture
def batch(tmp_path):
    """a-b-c-f, which stops at its goal, and a-b-c towards e, which is cut off."""
    data = wayword.Dataset(write_data_folder(tmp_path / "w", [entry(1, "abcf"), entry(2, "abde")]))
    walks = [
        {"instr_id": "1_0", "trajectory": list("abcf")},
        {"instr_id": "2_0", "trajectory": list("abc")},
    ]
    episodes = data.episodes("val")
    numbers = [[episodes.graph.number["s", name] for name in walk["trajectory"]] for walk in walks]
    paths = type(episodes.reference).from_lists(numbers)
    log = wayword.Log.of("test", episodes, paths, np.array([True, False]))
    return wayword.LogBatches(log, data.views(log.graph), "bc").episodes(np.arange(2))


def test_a_batch_has_worked_rewards_and_ends(batch):
    away = [2 - 8**0.5, 8**0.5 - 20**0.5, 0, 0]
    assert torch.allclose(batch.reward, torch.tensor([[2, 2, 3, 1], away]))
    assert batch.terminated.nonzero().tolist() == batch.success.nonzero().tolist() == [[0, 3]]
    assert batch.truncated.nonzero().tolist() == [[1, 1]]


class Table(nn.Module):
    """One output for each episode, step and action."""

    def __init__(self):
        super().__init__()
        self.values = nn.Parameter(torch.zeros(2, 4, 4))

    def forward(self, steps, token, memory):
        return self.values, None


def test_iql_finds_the_values_that_solve_its_equations(batch):
    method, agent = iql.IQL(Table, gamma=0.5, expectile=0.7, beta=0.0, target_rate=0.5), Table()
    optimiser = torch.optim.SGD([*agent.parameters(), *method.parameters()], lr=2.0)
    for _ in range(150):
        optimiser.zero_grad()
        sum(method.loss(agent, batch).values()).backward()
        optimiser.step()
        method.after_update()
    lost = 8**0.5 - 20**0.5
    returns = [[2 + 3.75 / 2, 2 + 3.5 / 2, 3 + 1 / 2, 1], [2 - 8**0.5 + lost / 2, lost, 0, 0]]
    assert torch.allclose(method.v.values[..., 0], torch.tensor(returns), atol=1e-3)
    assert (agent.values.argmax(dim=2) == batch.action)[batch.action >= 0].all()

    # With V one above Q, each error has the weight 1 - τ, and each action exp(-β).
    method.beta, method.v.values.data = 2.0, method.v.values.data + 1
    terms = method.loss(agent, batch)
    assert terms["value_loss"].item() == pytest.approx(0.3, abs=1e-3)
    cloning = batch.loss(agent.values).item()
    assert terms["policy_loss"].item() == pytest.approx(np.exp(-2) * cloning, rel=0.01)


def test_a_copy_of_iql_resumes_exactly_and_is_not_needed_to_act(houses, cli, tmp_path, monkeypatch):
    imports = [
        n
        for n in ast.walk(ast.parse(Path(iql.__file__).read_text("utf-8")))
        if isinstance(n, ast.ImportFrom)
    ]
    assert {n.module for n in imports if n.module.startswith("wayword")} == {"wayword"}
    monkeypatch.syspath_prepend(tmp_path)
    shutil.copy(iql.__file__, tmp_path / "my_iql.py")
    # Each evaluation of --select-on ends a row of metrics, and so calls the callback.
    short = {"updates": 4, "holdout": 1, "select_on": "holdout", "select_every": 2}
    settings, rows = tiny(houses, method="my_iql:IQL", **short), []

    def stop_once(row):
        rows.append(row)
        if len(rows) == 1:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        wayword.train(settings, tmp_path / "run", checkpoint_seconds=0, callback=stop_once)
    resumed = wayword.train(settings, tmp_path / "run", callback=stop_once, tensorboard=True)
    assert resumed["weights_sha256"] == weights(houses, tmp_path / "ours", method="iql", **short)
    assert resumed["loss"] == read(tmp_path / "ours/summary.json")["loss"]
    assert rows == list(map(json.loads, (tmp_path / "ours/metrics.jsonl").read_text().splitlines()))
    assert rows[0]["loss"] == pytest.approx(
        sum(rows[0][f"{k}_loss"] for k in ("value", "q", "policy"))
    )
    assert any((tmp_path / "run/tensorboard").iterdir())

    (tmp_path / "my_iql.py").unlink()
    del sys.modules["my_iql"]
    flags = "--split", "val_seen", "--out", tmp_path / "walks.json"
    assert cli("nav", "predict", tmp_path / "run", *flags).code == 0
