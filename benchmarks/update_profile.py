"""Where the time of a `vlnbert` update goes, in a real run on random logs.

python benchmarks/update_profile.py R2R_FOLDER
"""

import cProfile
import inspect
import sys
import tempfile

import torch

import wayword
from wayword.navigation.training.batches import LogBatches
from wayword.navigation.training.learner import Learner

UPDATES = 100

WHOLE = LogBatches.__getitem__, Learner.update
MODEL = {
    "forward": Learner._losses,
    "backward": torch.autograd.backward,
    "optimiser": torch.optim.Adam.step,
}
OTHERS = {"making the batch": LogBatches.__getitem__, "clipping": torch.nn.utils.clip_grad_norm_}


def main(data):
    settings = wayword.TrainSettings(
        data=data, logs="random", method="sparse", agent="vlnbert", updates=UPDATES
    )
    with tempfile.TemporaryDirectory() as out, cProfile.Profile() as profile:
        wayword.train(settings, out, device="cpu")
    totals = {entry.code: entry.totaltime for entry in profile.getstats()}

    def seconds(*functions):
        return sum(totals[inspect.unwrap(function).__code__] for function in functions)

    whole = seconds(*WHOLE)
    print(f"{1000 * whole / UPDATES:.0f} ms an update")
    for name, function in (MODEL | OTHERS).items():
        print(f"{name}: {seconds(function) / whole:.1%}")
    print(f"forward, backward and optimiser: {seconds(*MODEL.values()) / whole:.1%}")


if __name__ == "__main__":
    main(sys.argv[1])
