"""Count stock phrases, different replies and predicted concepts in stored predictions.

python benchmarks/phrases.py runs/ectg-test
"""

import argparse
from collections import Counter

from esc_models.evaluation.results.systems import read_systems

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("systems", nargs="+", help="as for `esc-models compare`")

for system in read_systems(parser.parse_args().systems):
    rows = [row for run in system.runs for row in run.rows]
    print(f"{system.name}: {len({row['prediction'] for row in rows})} different of {len(rows)}")
    for phrase in ("sorry to hear", "sorry"):
        ours, theirs = (
            sum(phrase in row[key].lower() for row in rows) / len(rows)
            for key in ("prediction", "reference")
        )
        print(f'  "{phrase}" is in {ours:.1%} of replies, and {theirs:.1%} of references')
    predicted = [row.get("predicted_concepts", []) for row in rows]
    if counts := Counter(concept for concepts in predicted for concept in concepts):
        commonest = dict(counts.most_common(3))
        print(
            f"  {counts.total() / len(rows):.1f} concepts a reply, and none in "
            f"{predicted.count([]) / len(rows):.0%}; {', '.join(commonest)} are "
            f"{sum(commonest.values()) / counts.total():.0%} of them"
        )
