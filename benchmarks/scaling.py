"""Show that time and memory grow in step with the input, and that oversized input is refused.

    python benchmarks/scaling.py R2R_FOLDER [commands] [readers] [limits] [studies]

`commands` logs, loads and scores R2R's training split, and then ten times its instructions.
`readers` gives each reader a file of its usual size and one ten times that, in a cold process.
`limits` gives readers files past their limits, under a cap of 3 GB.
`studies` plans 50, 500 and 5,000 runs with `--dry-run`. Times are CPU times.
"""

import base64
import gzip
import json
import shutil
import sys
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from measure import WAYWORD, measured

LOAD = "import sys, wayword; wayword.read_log(sys.argv[1]).actions"
PREDICT = """
import pathlib, sys, wayword
from wayword.navigation.buildings import policies, predictions, rollout
episodes = wayword.Dataset(sys.argv[1]).episodes("train")
paths = rollout.rollout(policies.random_walk(), episodes).paths
predictions.Predictions(episodes, paths).write(pathlib.Path(sys.argv[2]))
"""


def costs(r2r, folder, copies):
    shutil.copytree(r2r / "connectivity", folder / "connectivity", copy_function=shutil.copyfile)
    entries = [
        entry
        | {
            "path_id": f"{entry['path_id']}x{copy}",
            "instructions": [f"{t} {copy}" for t in entry["instructions"]],
        }
        for entry in json.loads((r2r / "R2R_train.json").read_bytes())
        for copy in range(copies)
    ]
    (folder / "R2R_train.json").write_text(json.dumps(entries))
    log, file = folder / "log.parquet", folder / "predictions.json"
    measured(sys.executable, "-c", PREDICT, folder, file)
    return {
        "logging": measured(
            *WAYWORD, "nav", "log", "--data", folder, "--kind", "random", "--out", log
        ),
        "loading": measured(sys.executable, "-c", LOAD, log),
        "scoring": measured(*WAYWORD, "nav", "score", file, "--data", folder, "--split", "train"),
    }


READ = """
import pathlib, random, resource, sys, time, warnings
import gymnasium, h5py, wayword
from wayword.envs import actions, demos
from wayword.navigation.datasets.routes import import_routes
from wayword.navigation.logs.routes import columns, poses, settings
from wayword.rewards.matcher import atari_lang
from wayword.common.storage.toml import read_toml
from wayword.navigation.buildings import captions, connectivity, feature_files
from wayword.navigation.datasets import annotations
from wayword.navigation.evaluation import predictions
warnings.simplefilter("ignore")
resource.setrlimit(resource.RLIMIT_DATA, (3 * 10**9,) * 2)
file, plain = pathlib.Path(sys.argv[1]), settings.ImportSettings()
folder, discrete = file.parent, actions.Actions(gymnasium.spaces.Discrete(2))
began, outcome = time.process_time(), "read"
try:
    exec(sys.argv[2])
except wayword.InputError as error:
    outcome = str(error).removeprefix(str(file))
print(time.process_time() - began, outcome)
"""
POSES = "poses.routes_of(columns.read_poses(file, plain), plain)"
IMPORT = "import_routes(file, folder / 'out', plain)"
SPLIT = "annotations.read_annotations(file)"
MAP = "graph = connectivity.read_graph(folder, ['s'])"
SCANS = "[f.name.split('_')[0] for f in folder.glob('*_connectivity.json')]"
MAPS = f"graph = connectivity.read_graph(folder, {SCANS})"
PREDICTIONS = "predictions.read_predictions(file, wayword.Dataset(folder).episodes('train'))"
FEATURES = "for _ in feature_files.read_panoramas(file): pass"
SENTENCES = "atari_lang.read_atari_lang(folder, ['0'], ['1'], frames=False)"
DEMOS = "[demos.read_demo(record, discrete) for record in demos.demo_records(file)]"
TOML = "read_toml(file)"


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def as_csv(rows):
    return "\n".join(",".join(map(str, row)) for row in [rows[0], *(r.values() for r in rows)])


def usual_files(r2r, times):
    """Yield each case's name, the code that reads `file`, and its files. `file` is the first."""
    poses = [
        {"episode": n // 100, "instruction": f"go {n // 100}", "x": n % 100 / 8, "y": n // 100 / 8}
        for n in range(50_000 * times)
    ]
    yield "poses as CSV", POSES, {"t": as_csv(poses)}
    yield "poses as Parquet", POSES, {"t": pa.Table.from_pylist(poses)}
    own_keys = (pose | {f"k{n}": 0} for n, pose in enumerate(poses))
    yield "poses as JSON Lines, each with a key of its own", POSES, {"t": lines(own_keys)}
    places = [
        {"episode": n // 70, "instruction": "go", "x": n % 70, "y": n // 70, "place": f"p{n}"}
        for n in range(490 * times)
    ]
    yield "importing 490 places", IMPORT, {"t": as_csv(places)}

    entries = [
        entry | {"path_id": f"{entry['path_id']}x{copy}"}
        for entry in json.loads((r2r / "R2R_train.json").read_bytes())
        for copy in range(times)
    ]
    split = {"R2R_train.json": json.dumps(entries)}
    yield "an R2R split", SPLIT, split
    guide = (
        entry | {"instruction_id": n, "language": "te-IN", "instruction": "ఎడమకు " * 80}
        for n, entry in enumerate(entries)
    )
    yield "an RxR split", SPLIT, {"t": lines(guide)}
    walked = [
        {"instr_id": f"{entry['path_id']}_{j}", "trajectory": [[v, 0, 0] for v in entry["path"]]}
        for entry in entries
        for j in range(3)
    ]
    maps = {f"connectivity/{f.name}": f.read_bytes() for f in r2r.glob("connectivity/*.json")}
    yield "predictions, with their split", PREDICTIONS, {"t": json.dumps(walked), **split, **maps}
    scans = [(f.stem, copy) for f in sorted(r2r.glob("captions/*"))[:20] for copy in range(times)]
    maps = {
        f"{scan}{copy}_connectivity.json": maps[f"connectivity/{scan}_connectivity.json"]
        for scan, copy in scans
    }
    yield "connectivity", MAPS, maps
    views = {f"{s}{copy}.json": (r2r / f"captions/{s}.json").read_bytes() for s, copy in scans}
    yield (
        "captions, with their maps",
        f"{MAPS}; captions.read_captions(folder, graph)",
        views | maps,
    )

    row = base64.b64encode(bytes(36 * 4 * 512)).decode()
    rows = (f"s\t{n}\t640\t480\t60\t{row}\n" for n in range(200 * times))
    yield "features as TSV", FEATURES, {"t": "".join(rows)}
    clips = [(n % 20, n // 20) for n in range(6000 * times)]
    sentences = "".join(f"{game}/{50 * n}-{50 * n + 150}.mp4\tjump {n}\n" for game, n in clips)
    actions = "".join(f"{game}/clip_{n}.mp4 {'3 ' * 150}\n" for game, n in clips)
    yield "atari-lang", SENTENCES, {"annotations.txt": sentences, "action_labels.txt": actions}
    demos = ({"seed": n, "actions": [0, 1] * 100} for n in range(100 * times))
    yield "demonstrations", DEMOS, {"t": lines(demos)}
    steps = '[[steps]]\nsentence = "Go down."\nplace = [77, 192]\n' * 1000 * times
    yield "a task or a study", TOML, {"t": steps}


def oversized_files():
    """Yield cases as `usual_files` does, for files that are past a reader's limit."""

    def zipped(start, piece, millions, end=""):
        # The members of a gzip file are read as one text.
        first, middle, last = (gzip.compress(t.encode()) for t in (start, piece * 10**6, end))
        return first + middle * millions + last

    header, pose = "episode,instruction,x,y\n", '{"episode":1,"instruction":"a","x":0,"y":0}\n'
    yield "CSV, a row too many", POSES, {"t": zipped(header, "1,a,0,0\n", 10, "1,a,0,0\n")}
    yield "JSON Lines, a row too many", POSES, {"t": zipped(pose, pose, 10)}
    yield "17 million blank lines", POSES, {"t": zipped(header, "\n", 17)}
    yield "17 million blank lines of features", FEATURES, {"t": zipped("", "\n", 17)}
    yield "a line of 100 MB", FEATURES, {"t": zipped("", "a", 100)}
    yield "a split of 600 MB", SPLIT, {"t": zipped("[", " ", 600, "]")}
    objects = zipped("[", "{}, ", 75, "{}]")
    for name, code in ("poses", POSES), ("a split", SPLIT), ("demonstrations", DEMOS):
        yield f"300 MB of empty objects as {name}", code, {"t": objects}
    yield "a million viewpoints", MAP, {"s_connectivity.json": zipped("[", "{},", 1, "{}]")}
    clip = f"0/clip_0.mp4 {'3 ' * 150}"
    sentences = {"annotations.txt": zipped("", "0/0-150.mp4\tjump\n", 1), "action_labels.txt": clip}
    yield "a million sentences", SENTENCES, sentences
    yield "a key of 20,000 parts", TOML, {"t": "a." * 20_000 + "a = 1"}
    yield "2 MB of TOML", TOML, {"t": zipped("", "#\n", 1)}


def write_cases(cases, folder):
    """Write the cases' files. This has its own process, as children inherit peak memory."""
    for number, (name, code, files) in enumerate(cases):
        paths = [folder / str(number) / file for file in files]
        for path, content in zip(paths, files.values(), strict=True):
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, pa.Table):
                pq.write_table(content, path)
            else:
                path.write_bytes(content if isinstance(content, bytes) else content.encode())
        print(json.dumps([name, code, str(paths[0])]))


def read_cases(r2r, folder, times):
    """Yield each case's name, CPU seconds after imports, peak megabytes and outcome."""
    written = measured(sys.executable, __file__, r2r, "write", folder / str(times), times).output
    for name, code, file in map(json.loads, written.splitlines()):
        run = measured(sys.executable, "-c", READ, file, code)
        seconds, outcome = run.output.strip().split(" ", 1)
        yield name, float(seconds), run.megabytes, outcome


def growth(name, seconds, megabytes):
    figures = [
        f"{before:.{digits}f} to {after:.{digits}f} {unit} ({after / before:.1f}x)"
        for (before, after), digits, unit in ((seconds, 2, "s"), (megabytes, 0, "MB"))
    ]
    print(f"{name}: {', '.join(figures)}", flush=True)


def commands(r2r, folder):
    small, large = (costs(r2r, folder / f"r2r{copies}", copies) for copies in (1, 10))
    for name, one in small.items():
        ten = large[name]
        growth(name, (one.cpu_seconds, ten.cpu_seconds), (one.megabytes, ten.megabytes))


def readers(r2r, folder):
    for one, ten in zip(read_cases(r2r, folder, 1), read_cases(r2r, folder, 10), strict=True):
        name, seconds, megabytes, outcomes = zip(one, ten, strict=True)
        if set(outcomes) != {"read"}:
            sys.exit(f"{name[0]}: {outcomes}")
        growth(name[0], seconds, megabytes)


def limits(r2r, folder):
    for name, seconds, megabytes, outcome in read_cases(r2r, folder, 0):
        print(f"{name}: {seconds:.1f} s, {megabytes:.0f} MB{outcome}", flush=True)


def studies(r2r, folder):
    start = 'job = "shaping"\nsettings = { task = "montezuma/a1", reward = "rule1" }\n'
    for runs in 50, 500, 5000:
        grid = f"[grid]\nseed = [0, 1, 2, 3, 4]\nsteps = {list(range(10**5, 10**5 + runs // 5))}\n"
        (file := folder / "study.toml").write_text(start + grid)
        run = measured(*WAYWORD, "study", "run", file, "--out", folder / "out", "--dry-run")
        print(f"{runs:,} runs: {run.cpu_seconds:.1f} s, {run.megabytes:.0f} MB", flush=True)


def main(r2r, parts):
    if parts[:1] == ["write"]:
        times = int(parts[2])
        write_cases(usual_files(r2r, times) if times else oversized_files(), Path(parts[1]))
        return
    with tempfile.TemporaryDirectory() as folder:
        for part in readers, limits, commands, studies:
            if not parts or part.__name__ in parts:
                part(r2r, Path(folder))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
