"""The cause extractor on RECCON and EmoCause, beside floors that need no model.

python benchmarks/causes.py --reccon reccon/ --emocause emocause/test.json
"""

import argparse
import re
from collections import Counter
from statistics import mean

from esc_models import CauseExtractor
from esc_models.models.ectg.causes.emocause import read_emocause
from esc_models.models.ectg.causes.extractor import DEFAULT_BACKBONE
from esc_models.models.ectg.causes.reccon import CauseCase, open_reccon
from esc_models.models.ectg.graph.keywords import content_words

TOP = (1, 3, 5)


def squad_words(text: str) -> list[str]:
    """As SQuAD compares answers: in lower case, without punctuation and articles."""
    words = re.sub(r"[^\w\s]|_", "", text.lower()).split()
    return [word for word in words if word not in ("a", "an", "the")]


def f1(answer: str, gold: str) -> float:
    mine, right = squad_words(answer), squad_words(gold)
    shared = (Counter(mine) & Counter(right)).total()
    return 2 * shared / (len(mine) + len(right)) if shared else float(mine == right)


def report_reccon(extractor: CauseExtractor, cases: list[CauseCase]) -> None:
    """Every annotated span counts once, as in RECCON's own scoring."""
    best = extractor.best_spans(cases)
    systems = {
        "the extractor": [cause.text if cause.probability >= 0.5 else "" for cause in best],
        'its best span, without "none"': [cause.text for cause in best],
        "the whole utterance": [case.text for case in cases],
    }
    for name, answers in systems.items():
        asked = list(zip(answers, cases, strict=True))
        pairs = [(answer, case.text[a:b]) for answer, case in asked for a, b in case.spans]
        silent = [not answer for answer, case in asked if not case.spans]
        exact = mean(squad_words(answer) == squad_words(gold) for answer, gold in pairs)
        print(
            f"{name:32} exact match {exact:6.1%}  F1 {mean(f1(*pair) for pair in pairs):6.1%} "
            f'on {len(pairs)} spans; "none" in {mean(silent):6.1%} of {len(silent)} negative cases'
        )


def report_emocause(extractor: CauseExtractor, situations: list) -> None:
    """Recall at k is the share of a situation's cause words that are among the k chosen."""
    emotions = extractor.emotions([situation.text for situation in situations])
    cases = [CauseCase(s.text, emotion) for s, emotion in zip(situations, emotions, strict=True)]
    recalls: dict[str, list[list[float]]] = {}
    for situation, (question, starts, ends) in zip(situations, extractor.point(cases), strict=True):
        inside = starts[1:].softmax(0).cumsum(0) * ends[1:].softmax(0).flip(0).cumsum(0).flip(0)
        chances = {
            start: float(p) for (*_, start, _), p in zip(question.words, inside, strict=True)
        }
        weights = {word.start: word.weight for word in content_words(situation.text)}
        gold = {situation.words[number][0] for number in situation.causes}
        tokens = [start for start, end in situation.words if situation.text[start:end].strip()]
        scores = {
            "the extractor x the tag's weight": {
                w: chances.get(w, 0) * weights[w] for w in weights
            },
            "the extractor alone": {w: chances.get(w, 0) for w in weights},
            "the tag's weight alone": weights,
            "a random content word": dict.fromkeys(weights, 0.0),
            "a random word": dict.fromkeys(tokens, 0.0),
        }
        for name, ranking in scores.items() if gold else ():
            recalls.setdefault(name, []).append([recall(ranking, gold, k) for k in TOP])
    for name, rows in recalls.items():
        figures = (
            f"top-{k} {mean(c):6.1%}" for k, c in zip(TOP, zip(*rows, strict=True), strict=True)
        )
        print(f"{name:32}", *figures, f"on {len(rows)} situations", sep="  ")


def recall(scores: dict[int, float], gold: set[int], k: int) -> float:
    """The expectation over all ways to break ties."""
    found = 0.0
    for word in gold & scores.keys():
        above = sum(score > scores[word] for score in scores.values())
        tied = sum(score == scores[word] for score in scores.values())
        found += min(max(k - above, 0) / tied, 1)
    return found / len(gold)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--reccon", help="default: the official files")
parser.add_argument("--emocause", help="its valid.json or test.json")
parser.add_argument("--backbone", default=DEFAULT_BACKBONE)
parser.add_argument("--split", choices=("validation", "test"), default="test", help="RECCON's")
options = parser.parse_args()

trained = CauseExtractor.from_reccon(options.reccon, options.backbone)
report_reccon(trained, open_reccon(options.reccon)[options.split])
if options.emocause:
    report_emocause(trained, read_emocause(options.emocause))
