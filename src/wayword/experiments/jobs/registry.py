"""The registry of jobs. A job is a kind of training run: navigation, shaping or matcher."""

from functools import cache

from wayword.common.errors import require_choice
from wayword.common.registry import Registry
from wayword.experiments.jobs.protocol import Job

JOBS: Registry[type[Job]] = Registry(
    {
        "navigation": "wayword.experiments.jobs.navigation:Navigation",
        "shaping": "wayword.experiments.jobs.shaping:Shaping",
        "matcher": "wayword.experiments.jobs.matcher:Matching",
    }
)


@cache
def job_of(name: str) -> Job:
    require_choice("job", name, JOBS)
    return JOBS[name]()
