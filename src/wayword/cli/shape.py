"""`wayword shape ...`"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from tyro.conf import Positional, arg

from wayword.cli.output import Switch, only_results, print_json, say
from wayword.common.errors import require
from wayword.common.runs.folder import RunFolder
from wayword.common.storage.outputs import ANIMATION, FIGURE, check_output
from wayword.envs.protocol import CACHE_MEGABYTES
from wayword.ppo.curves import headline
from wayword.ppo.settings import PlaySettings, ShapeSettings

Shape = Annotated[ShapeSettings, arg(name="")]


def train(
    settings: Shape,
    out: Path,
    device: str | None = None,
    threads: int | None = None,
    checkpoint_seconds: float | None = None,
    cache: bool = True,
    cache_megabytes: float = CACHE_MEGABYTES,
    bfloat16: bool = True,
    tensorboard: Switch = False,
    pictures: bool = True,
    json: Switch = False,
) -> None:
    """Train PPO on a task with a shaping reward. The same command resumes a run that was stopped.

    Args:
        out: The folder to write the run in.
        device: The torch device to compute on. The default is CUDA when there is one, and otherwise
            the CPU.
        threads: The number of threads that torch uses on the CPU. The default is 1.
        checkpoint_seconds: The number of seconds between two checkpoints. The default is 10.
        cache: Look a room's transitions up, in place of emulating them. The weights are the same.
        cache_megabytes: The most memory, in megabytes, that a room's cache of transitions may take.
        bfloat16: Convolve images in bfloat16 on a CPU that has it natively.
        tensorboard: Also write the series to the run's `tensorboard` folder.
        pictures: Draw the curves, the heatmap and the trained agent at the end.
        json: Print the run's summary as JSON.
    """
    from wayword.ppo.train import train

    with only_results():
        summary = train(
            settings,
            out,
            device=device,
            threads=threads,
            checkpoint_seconds=checkpoint_seconds,
            cache_megabytes=cache_megabytes * cache,
            bfloat16=bfloat16,
            tensorboard=tensorboard,
            pictures=pictures,
        )
    if json:
        print_json(summary)
        return
    say(f"{out}: {summary['steps']} steps in {summary['seconds']:.0f} s; {headline(summary)}")


def evaluate(
    run: Positional[Path],
    settings: Annotated[PlaySettings, arg(name="")],
    per_episode: Path | None = None,
    force: Switch = False,
    json: Switch = False,
) -> None:
    """Score a trained agent on fresh episodes, beside a policy that acts at random.

    Args:
        run: The folder of the run.
        per_episode: Write a row for each episode to this CSV file.
        force: Replace a file that is not such a table, or one with episodes that this lacks.
        json: Print the result as one JSON object.
    """
    from wayword.ppo.evaluation import evaluate_shaping

    require(per_episode or not force, "--force needs --per-episode")
    with only_results():
        result = evaluate_shaping(run, **vars(settings), per_episode=per_episode, force=force)
    if json:
        print_json(result)
        return
    changes = result.pop("changed", [])
    varied = [name for name in ("env_args", "success", "max_steps") if getattr(settings, name)]
    changes += [f"with this --{name.replace('_', '-')}" for name in varied]
    played = settings.task or ("a changed task" if changes else "its own task")
    how = f" ({'; '.join(changes)})" if changes else ""
    say(f"{run}: {settings.episodes} fresh episodes of {played}{how}")
    say(f"{'':<8}{'wins (95% interval)':>24}{'return':>12}{'length':>10}")
    for name, scores in result.items():
        wins = "n/a"
        if scores["win_rate"] is not None:
            wins = "{:.0%} ({:.0%} to {:.0%})".format(
                scores["win_rate"], *scores["win_rate_interval"]
            )
        say(f"{name:<8}{wins:>24}{scores['return']:>12.4g}{scores['length']:>10.1f}")


def play(
    run: Positional[Path],
    episodes: int = 10,
    seed: int = 0,
    max_steps: int | None = None,
    gif: Path | None = None,
    force: Switch = False,
    json: Switch = False,
) -> None:
    """Play fresh episodes with a trained agent. A room is played on the emulator, with no cache.

    Args:
        run: The folder of the run.
        episodes: The number of episodes to play.
        seed: The random seed of the first episode. The others count up from it.
        max_steps: The time limit of an episode of a Gymnasium task, in place of the run's own.
        gif: Save an animation of the first episode as this GIF file.
        force: Replace a file that wayword did not draw.
        json: Print the result as one JSON object.
    """
    from wayword.common.pages.animation import MOST_FRAMES, save_gif
    from wayword.ppo.trained_policy import load_policy
    from wayword.rewards.task import load_task

    require(episodes > 0 and seed >= 0, "--episodes must be at least 1, and --seed at least 0")
    require(gif or not force, "--force needs --gif")
    if gif:
        check_output(gif, ANIMATION, RunFolder(run).inputs(), force)
    with only_results():
        policy = load_policy(run)
        limit = policy.settings.max_steps if max_steps is None else max_steps
        policy.warn_of_changes(task := load_task(replace(policy.settings, max_steps=limit)))
        played = [
            policy.play(
                seed + i, frames=bool(gif) and i == 0, task=task, most_frames=2 * MOST_FRAMES
            )
            for i in range(episodes)
        ]
    if gif:
        save_gif(played[0].frames, gif)
    outcomes = [p.success for p in played if p.success is not None]
    wins, reward = sum(outcomes) if outcomes else None, sum(p.reward for p in played) / episodes
    if json:
        print_json({"episodes": episodes, "wins": wins, "environment_reward": reward})
    elif wins is None:
        say(f"{run}: mean return {reward:.4g} in {episodes} episodes; the task reports no wins")
    else:
        say(f"{run}: {wins} wins in {episodes} episodes; mean environment reward {reward:.3g}")


def theory(out: Path | None = None, force: Switch = False) -> None:
    """Check the shaping paper's two claims exactly, in a small tabular world.

    Args:
        out: Save the learning curves as this PNG, SVG or PDF file.
        force: Replace a file that wayword did not draw.
    """
    from wayword.ppo.plots import draw_convergence
    from wayword.ppo.theory.claims import GOOD_RATE, check_claims

    require(out or not force, "--force needs --out")
    if out:
        check_output(out, FIGURE, force=force)
    found = check_claims()
    say("Proposition 3.5: how often the optimal policy succeeds, with partial matches paid 0.5")
    for name, rate in found.optimal_success.items():
        say(f"  {name:<10}{rate:>5.0%}")
    say(f"Theorem 4.1: updates to {GOOD_RATE:.0%} success, by the pay for a partial match")
    for reward, rates in found.curves.items():
        say(f"  {reward:<10}{len(rates) - 1:>5}")
    if out:
        draw_convergence(found.curves, out)
        say(f"wrote {out}")
