"""Score the splitter against Fine-Grained R2R's boundaries, beside splitting at punctuation.

Usage: python benchmarks/splitter.py FGR2R_val_unseen.json
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from fgr2r import at_punctuation, boundary_scores

from wayword.text.splitting import boundaries

SPLITTERS = {
    "wayword": boundaries,
    "at . ! ?": at_punctuation(".!?"),
    "at . ! ? ; ,": at_punctuation(".!?;,"),
}

if __name__ == "__main__":
    print("| Splitter | Precision | Recall | F1 |\n| --- | --- | --- | --- |")
    for name, splitter in SPLITTERS.items():
        scores = boundary_scores(Path(sys.argv[1]), splitter)
        print(f"| {name} | {' | '.join(f'{score:.1f}' for score in scores)} |")
