"""The Markdown tables of docs/results.md, from the files in `results/`."""

import json
from pathlib import Path

RESULTS = Path(__file__).parent.parent / "results"


def _results(dataset):
    files = sorted(RESULTS.glob(f"{dataset}-*.json"), key=lambda f: (f.stem.split("-")[2], f.stem))
    return [(file.stem.split("-")[1:], json.loads(file.read_bytes())) for file in files]


def _cell(scores, first="sr", second="spl"):
    return f"{scores[first]:.1f} / {scores[second]:.1f}"


def _markdown(headings, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in [headings, ["---"] * len(headings), *rows])


def r2r_table():
    rows, results = [], _results("r2r")
    for (agent, logs, method), result in results:
        cells = [*map(_cell, result["allow"]["protocols"].values())]
        cells += [_cell(result["forbid"]["protocols"]["beacon"])]
        rows.append(
            [logs, f"`{agent}`", f"`{method}`", *cells, f"{result['summary']['seconds'] / 60:.0f}"]
        )
    for name, scores in results[0][1]["allow"]["controls"].items():
        rows.append(["none", f"`{name}`", "", *map(_cell, scores.values()), "", ""])
    protocols = ["`self-stop`", "`beacon`", "`beacon-no-stop`", "`beacon`, no revisits"]
    return _markdown(["Logs", "Agent", "Method", *protocols, "Minutes"], rows)


def r4r_table():
    results = _results("r4r")
    agents = {f"`lstm`, `{names[2]}`": result["allow"]["protocols"] for names, result in results}
    agents |= {f"`{name}`": scores for name, scores in results[0][1]["allow"]["controls"].items()}
    rows = [
        [
            name,
            _cell(s["self-stop"], "ndtw", "cls"),
            _cell(s["beacon"], "ndtw", "cls"),
            _cell(s["beacon"]),
        ]
        for name, s in agents.items()
    ]
    return _markdown(
        ["Agent", "`self-stop` nDTW / CLS", "`beacon` nDTW / CLS", "`beacon` SR / SPL"], rows
    )
