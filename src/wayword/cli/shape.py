"""The commands under `wayword shape`, which train and evaluate PPO with a shaping reward."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from tyro.conf import Positional, arg

from wayword.cli.output import Switch, print_json, print_text, stdout_to_stderr
from wayword.common.errors import require
from wayword.common.runs.folder import RunFolder
from wayword.common.storage.outputs import ANIMATION, FIGURE, check_output
from wayword.envs.protocol import CACHE_MEGABYTES
from wayword.ppo.curves import headline
from wayword.ppo.settings import PlaySettings, ShapeSettings


def train(
    settings: Annotated[ShapeSettings, arg(name="")],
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
    """Train PPO on a task with a shaping reward. Repeating the command resumes a stopped run.

    Args:
        out: Write the run in this folder.
        device: Compute on this torch device. The default is CUDA if it is available, and otherwise
            the CPU.
        threads: Let torch use this many CPU threads. The default is 1.
        checkpoint_seconds: Wait this many seconds between checkpoints. The default is 10.
        cache: Cache the transitions of a room of Montezuma's Revenge, so that each is emulated only
            once. This does not change the trained weights.
        cache_megabytes: Limit the cache of a room's transitions to this many megabytes.
        bfloat16: Encode images in bfloat16 on a CPU that supports it natively.
        tensorboard: Also write the metrics to the run's `tensorboard` folder.
        pictures: After training, draw the learning curves, a heatmap of visited positions and a GIF
            of the agent.
        json: Print the run's summary as JSON.
    """
    from wayword.ppo.train import train

    with stdout_to_stderr():
        summary = train(
            settings,
            out,
            device=device,
            threads=threads,
            checkpoint_seconds=checkpoint_seconds,
            cache_megabytes=cache_megabytes if cache else 0,
            bfloat16=bfloat16,
            tensorboard=tensorboard,
            pictures=pictures,
        )
    if json:
        print_json(summary)
        return
    print_text(
        f"{out}: {summary['steps']} steps in {summary['seconds']:.0f} s; {headline(summary)}"
    )


def evaluate(
    run: Positional[Path],
    settings: Annotated[PlaySettings, arg(name="")],
    per_episode: Path | None = None,
    force: Switch = False,
    json: Switch = False,
) -> None:
    """Score a trained agent on fresh episodes, beside a policy that acts at random.

    Args:
        run: Evaluate the agent in this run folder.
        per_episode: Write a row for each episode to this CSV file.
        force: Overwrite --per-episode even if it is another kind of file, or has episodes that the
            new file lacks.
        json: Print the result as one JSON object.
    """
    from wayword.ppo.evaluation import evaluate_shaping

    require(per_episode or not force, "--force needs --per-episode")
    with stdout_to_stderr():
        result = evaluate_shaping(run, **vars(settings), per_episode=per_episode, force=force)
    if json:
        print_json(result)
        return
    changes = result.pop("changed", [])
    overridden = [name for name in ("env_args", "success", "max_steps") if getattr(settings, name)]
    changes += [f"with this --{name.replace('_', '-')}" for name in overridden]
    task_name = settings.task or ("a changed task" if changes else "its own task")
    changes_note = f" ({'; '.join(changes)})" if changes else ""
    print_text(f"{run}: {settings.episodes} fresh episodes of {task_name}{changes_note}")
    print_text(f"{'':<8}{'wins (95% interval)':>24}{'return':>12}{'length':>10}")
    for name, scores in result.items():
        wins = "n/a"
        if scores["win_rate"] is not None:
            low, high = scores["win_rate_interval"]
            wins = f"{scores['win_rate']:.0%} ({low:.0%} to {high:.0%})"
        print_text(f"{name:<8}{wins:>24}{scores['return']:>12.4g}{scores['length']:>10.1f}")


def play(
    run: Positional[Path],
    episodes: int = 10,
    seed: int = 0,
    max_steps: int | None = None,
    gif: Path | None = None,
    force: Switch = False,
    json: Switch = False,
) -> None:
    """Play new episodes with a trained agent. Montezuma's Revenge is emulated without a cache.

    Args:
        run: Play the agent in this run folder.
        episodes: Play this many episodes.
        seed: Give the first episode this random seed. Each later episode's seed is one higher.
        max_steps: End an episode of a Gymnasium task after this many steps, overriding the time
            limit used in training.
        gif: Save an animation of the first episode as this GIF file.
        force: Overwrite --gif even if wayword did not draw it.
        json: Print the result as one JSON object.
    """
    from wayword.common.pages.animation import MAX_FRAMES, save_gif
    from wayword.ppo.trained_policy import load_policy
    from wayword.rewards.task import load_task

    require(episodes > 0 and seed >= 0, "--episodes must be at least 1, and --seed at least 0")
    require(gif or not force, "--force needs --gif")
    if gif:
        check_output(gif, ANIMATION, RunFolder(run).inputs(), force)
    with stdout_to_stderr():
        policy = load_policy(run)
        limit = policy.settings.max_steps if max_steps is None else max_steps
        task = load_task(replace(policy.settings, max_steps=limit))
        policy.warn_of_changes(task)
        played = [
            policy.play(
                seed + i, frames=bool(gif) and i == 0, task=task, most_frames=2 * MAX_FRAMES
            )
            for i in range(episodes)
        ]
    if gif:
        save_gif(played[0].frames, gif)
    outcomes = [p.success for p in played if p.success is not None]
    wins = sum(outcomes) if outcomes else None
    reward = sum(p.reward for p in played) / episodes
    if json:
        print_json({"episodes": episodes, "wins": wins, "environment_reward": reward})
    elif wins is None:
        print_text(
            f"{run}: mean return {reward:.4g} in {episodes} episodes; the task reports no wins"
        )
    else:
        print_text(
            f"{run}: {wins} wins in {episodes} episodes; mean environment reward {reward:.3g}"
        )


def theory(out: Path | None = None, force: Switch = False) -> None:
    """Check two claims of Huang et al. on reward shaping, in a small tabular environment.

    Args:
        out: Save the learning curves as this PNG, SVG or PDF file.
        force: Overwrite --out even if wayword did not draw it.
    """
    from wayword.ppo.plots import draw_convergence
    from wayword.ppo.theory.claims import GOOD_RATE, check_claims

    require(out or not force, "--force needs --out")
    if out:
        check_output(out, FIGURE, force=force)
    claims = check_claims()
    print_text(
        "Proposition 3.5: how often the optimal policy succeeds, if a partial match gives 0.5"
    )
    for name, rate in claims.optimal_success.items():
        print_text(f"  {name:<10}{rate:>5.0%}")
    print_text(
        f"Theorem 4.1: updates to {GOOD_RATE:.0%} success, by the reward for a partial match"
    )
    for reward, rates in claims.curves.items():
        print_text(f"  {reward:<10}{len(rates) - 1:>5}")
    if out:
        draw_convergence(claims.curves, out)
        print_text(f"wrote {out}")
