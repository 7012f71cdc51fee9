"""Where the time of a `vlnbert` update goes, in a real run on random logs.

python benchmarks/update_profile.py R2R_FOLDER
"""

import cProfile
import pstats
import sys
import tempfile

import wayword

UPDATES = 100

# The end of a file's path, and a function in it.
WHOLE = "offline/train.py", "_update"
MODEL = {
    "forward": ("agents/vlnbert.py", "forward"),
    "backward": ("autograd/__init__.py", "backward"),
    "optimiser": ("optim/adam.py", "step"),
}
OTHERS = {
    "making the batch": ("offline/batches.py", "__getitem__"),
    "clipping": ("utils/clip_grad.py", "clip_grad_norm_"),
}


def main(data):
    settings = wayword.TrainSettings(
        data=data, logs="random", method="sparse", agent="vlnbert", updates=UPDATES
    )
    with tempfile.TemporaryDirectory() as out, cProfile.Profile() as profile:
        wayword.train(settings, out, device="cpu")
    stats = pstats.Stats(profile).stats

    def seconds(file, function):
        return sum(
            row[3]
            for (path, _, name), row in stats.items()
            if path.endswith(file) and name == function
        )

    whole = seconds(*WHOLE)
    print(f"{1000 * whole / UPDATES:.0f} ms an update")
    for name, place in (MODEL | OTHERS).items():
        print(f"{name}: {seconds(*place) / whole:.1%}")
    print(
        f"forward, backward and optimiser: {sum(seconds(*p) for p in MODEL.values()) / whole:.1%}"
    )


if __name__ == "__main__":
    main(sys.argv[1])
