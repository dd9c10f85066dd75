import random
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from esc_models.evaluation.comparison import tallies, uncertainty
from esc_models.evaluation.comparison.comparing import compare_systems
from esc_models.evaluation.comparison.dialogues import Dialogues, find_dialogues
from esc_models.evaluation.comparison.distinct import estimate_distinct
from esc_models.evaluation.comparison.measuring import measure
from esc_models.evaluation.comparison.uncertainty import Estimate, interval, p_value, subtract
from esc_models.evaluation.metrics.cider import cider_scores
from esc_models.evaluation.metrics.concepts import score_concepts
from esc_models.evaluation.metrics.perplexity import perplexity, reply_mean_perplexity
from esc_models.evaluation.metrics.strategy import score_strategies
from esc_models.evaluation.metrics.text import distinct_share, score_text
from esc_models.evaluation.results.signature import describe_references
from esc_models.evaluation.results.systems import Run, System

WORDS = ["i", "am", "so", "sorry", "you", "feel", "that", "way"]


def run_of(rows):
    return Run(Path("run"), rows, describe_references([row["reference"] for row in rows]))


def random_rows(seed, dialogues=8):
    gold, own = random.Random(0), random.Random(seed)
    return [
        {
            "id": f"hit:{dialogue}:{turn}",
            "reference": " ".join(gold.choices(WORDS[:5], k=gold.randint(3, 9))),
            "prediction": " ".join(own.choices(WORDS, k=own.randint(0, 9))),
            "strategy": gold.choice(["A", "B", "B", "C", None]) if dialogue else "rare",
            "predicted_strategy": own.choice("ABC"),
            "reference_concepts": gold.sample(WORDS, 2),
            "predicted_concepts": own.sample(WORDS, own.randint(0, 3)),
            "tokens": gold.randint(1, 9),
            "losses": {"perplexity": own.uniform(5, 20)},
        }
        for dialogue in range(dialogues)
        for turn in range(gold.randint(1, 4))
    ]


def rescore(rows):
    def column(key, of=rows):
        return [row[key] for row in of]

    named = [row for row in rows if row["strategy"]]
    losses = [row["losses"]["perplexity"] for row in rows], column("tokens")
    scores = {
        **score_text(column("prediction"), column("reference"), meteor=False),
        **score_strategies(column("predicted_strategy", named), column("strategy", named)),
        **score_concepts(column("predicted_concepts"), column("reference_concepts")),
        "perplexity": perplexity(*losses),
        "reply_mean_perplexity": reply_mean_perplexity(*losses),
    }
    return {k: v for k, v in scores.items() if isinstance(v, float) and k != "preference_bias"}


def compare(*systems, metrics=("rouge_l",), **settings):
    named = [System(str(n), [run_of(rows) for rows in seeds]) for n, seeds in enumerate(systems)]
    return compare_systems(named, metrics, **{"resamples": 200, "seed": 42} | settings)


def test_figures_and_replicates_are_those_of_scoring_each_corpus_anew():
    rows = random_rows(1)
    run, expected = run_of(rows), rescore(rows)
    estimates = measure(find_dialogues([run]), list(expected), 12, seed=5)[run].estimates
    assert {key: estimate.value for key, estimate in estimates.items()} == expected

    of_row = [int(row["id"].split(":")[1]) for row in rows]
    ciders = cider_scores(*([r[key].split() for r in rows] for key in ("prediction", "reference")))
    for number, weights in enumerate(uncertainty.draw(8, 12, seed=5)):
        drawn = np.repeat(range(len(rows)), weights[of_row])
        anew = rescore([rows[place] for place in drawn]) | {"cider": 100 * ciders[drawn].mean()}
        del anew["dist1"], anew["dist2"]
        assert {key: estimates[key].replicates[number] for key in anew} == pytest.approx(anew)
    for dialogue in range(8):
        anew = rescore([row for row, own in zip(rows, of_row, strict=True) if own != dialogue])
        for key in ("dist1", "dist2"):
            assert estimates[key].replicates[dialogue] == pytest.approx(anew[key])


def test_intervals_agree_with_scipys_paired_bootstrap():
    systems = random_rows(1, 60), random_rows(2, 60)
    table = compare(*([rows] for rows in systems), metrics=["perplexity"], resamples=10_000)
    cell = table.systems[1].scores["perplexity"]
    of_row = [int(row["id"].split(":")[1]) for row in systems[0]]
    sums = [np.bincount(of_row, [r["losses"]["perplexity"] for r in rows]) for rows in systems]
    tokens = np.bincount(of_row, [row["tokens"] for row in systems[0]])

    def figures(first, second, tokens, axis):
        first, second = (np.exp(losses.sum(axis) / tokens.sum(axis)) for losses in (first, second))
        return np.stack([second, second - first])

    result = stats.bootstrap(
        (*sums, tokens), figures, paired=True, method="percentile", random_state=0
    )
    own, gap = np.transpose(result.confidence_interval)
    assert cell.interval == pytest.approx(own.tolist(), abs=0.04 * np.ptp(own))
    assert cell.difference_interval == pytest.approx(gap.tolist(), abs=0.04 * np.ptp(gap))
    below = (result.bootstrap_distribution[1] < 0).mean()
    assert cell.p_value == pytest.approx(2 * min(below, 1 - below), abs=0.05)


def test_p_counts_the_resamples_beyond_zero_and_is_never_zero():
    gaps = np.array([-1.0, 0.0, *[1.0] * 97])
    assert p_value(Estimate(1, gaps), 50, 99) == p_value(Estimate(-1, -gaps), 50, 99) == 0.06
    assert p_value(Estimate(1, np.ones(99)), 50, 99) == 0.02
    assert p_value(Estimate(1, np.ones(50), jackknife=True), 50, 99) == 0.02
    assert p_value(Estimate(1, np.ones(99)), 3, 99) == 0.25


def test_the_jackknife_of_a_mean_is_students_t():
    sample = np.random.default_rng(0).normal(0.3, size=20)
    estimate = Estimate(sample.mean(), (sample.sum() - sample) / 19, jackknife=True)
    expected = stats.ttest_1samp(sample, 0)
    assert interval(estimate) == pytest.approx(expected.confidence_interval())
    assert p_value(estimate, 20, 1000) == pytest.approx(expected.pvalue)


def test_the_same_rows_in_another_order_and_as_three_seeds_differ_in_nothing():
    rows = random_rows(1)
    table = compare([rows], [rows[5:] + rows[:5]] * 3, metrics=list(rescore(rows)))
    first, second = (system.scores for system in table.systems)
    assert len(second) == 15
    for key, cell in second.items():
        assert (cell.p_value, cell.difference, cell.difference_interval) == (1, 0, (0, 0))
        assert cell.interval == pytest.approx(first[key].interval)


def test_seeds_give_mean_and_spread_and_the_test_is_of_the_mean():
    def rows(*replies):
        return [{"id": f"{n}:1", "prediction": r, "reference": "a"} for n, r in enumerate(replies)]

    # Two seeds that are half right in every dialogue between them, against a half-right reply.
    table = compare([rows(*"abab"), rows(*"baba")], [rows(*"aaaa"), rows(*"bbbb")])
    cell = table.systems[1].scores["rouge_l"]
    assert (cell.value, cell.seeds, cell.interval, cell.p_value) == (50, [100, 0], (50, 50), 1)
    assert cell.sd == pytest.approx(50 * 2**0.5)


def test_with_correlated_turns_only_resampling_dialogues_keeps_the_level():
    generator, trials = np.random.default_rng(0), 200
    whole = Dialogues(np.repeat(range(50), 8), 50, known=True)
    single = Dialogues(np.arange(400), 400, known=False)
    covered, alarms = np.zeros(2), np.zeros(2)
    for trial in range(trials):
        scores = generator.normal(size=(2, 50))[:, whole.numbers] + generator.normal(size=(2, 400))
        both = [tallies.mean_tally("mean", own) for own in scores]
        for n, units in enumerate((whole, single)):
            drawn = uncertainty.bootstrap(both, units, 99, trial)
            a, b = (Estimate(t.values["mean"], r[0]) for t, r in zip(both, drawn, strict=True))
            covered[n] += np.prod(interval(a)) < 0
            alarms[n] += p_value(subtract(a, b), units.count, 99) < 0.05
    assert 0.88 < covered[0] / trials < 0.98
    assert 0.01 < alarms[0] / trials < 0.09
    assert covered[1] / trials < 0.75
    assert alarms[1] / trials > 0.2


def test_dist_intervals_cover_the_expected_figure_which_a_resample_falls_short_of():
    generator, dialogues = np.random.default_rng(0), Dialogues(np.repeat(range(40), 3), 40, True)

    def corpus():
        # Each dialogue has its own taste for rare words.
        exponents = generator.uniform(1.2, 2, size=40)[dialogues.numbers, None]
        return generator.zipf(exponents, size=(120, 6)).tolist()

    estimates = [estimate_distinct(corpus(), 2, dialogues) for _ in range(200)]
    expected = np.mean([estimate.value for estimate in estimates])
    assert 0.92 < np.mean([low < expected < high for low, high in map(interval, estimates)]) < 1
    pairs = map(subtract, estimates[1:], estimates)
    assert 0 < np.mean([p_value(gap, 40, 1000) < 0.05 for gap in pairs]) < 0.08

    replies, weights = corpus(), next(uncertainty.draw(40, 1, 0))
    resample = np.repeat(replies, weights[dialogues.numbers], axis=0).tolist()
    assert 100 * distinct_share(resample, 2) < interval(estimate_distinct(replies, 2, dialogues))[0]


@pytest.mark.parametrize(
    ("first", "second", "numbers"),
    [
        ({"id": ["hit:1:0", "hit:2:0", "hit:1:2"]}, {}, [0, 1, 0]),
        ({}, {"id": ["b:0", "a:0", "a:2"]}, [1, 0, 0]),
        ({"conv_id": ["x", "x", "y"]}, {"id": ["b:0", "a:0", "a:2"]}, [1, 0, 0]),
        ({"id": ["1", "2", "3"], "conv_id": ["x", "x", "y"]}, {}, [0, 0, 1]),
        ({"id": ["test:1", "test:2", "test:3"], "dialogue_id": ["x", "x", "y"]}, {}, [0, 0, 1]),
        ({"id": ["x", "y", "y"]}, {}, [0, 1, 1]),
        ({"id": ["1", "2", "3"]}, {}, None),
    ],
)
def test_dialogues_come_from_any_system_that_names_them(first, second, numbers):
    runs = [
        run_of([{"reference": "a"} | {k: v[n] for k, v in columns.items()} for n in range(3)])
        for columns in (first, second)
    ]
    for found in find_dialogues(runs).values():
        assert (found.numbers.tolist(), found.known) == (numbers or [0, 1, 2], bool(numbers))


def test_one_dialogue_gives_no_interval_and_no_test():
    rows = random_rows(1, 1)
    cells = compare([rows], [rows], metrics=["rouge_l", "dist1"]).systems[1].scores.values()
    assert [(cell.interval, cell.p_value) for cell in cells] == [(None, None)] * 2


def test_a_metric_with_other_gold_is_not_tested():
    rows = random_rows(1)
    other = [row | {"tokens": 5, "strategy": "A", "reference_concepts": ["so"]} for row in rows]
    keys = ["perplexity", "strategy_accuracy", "concept_recall", "bleu1"]
    table = compare([rows], [other], metrics=keys)
    assert [cell.p_value for cell in table.systems[1].scores.values()] == [None, None, None, 1]
    assert any("differ (only PPL, Accuracy, Concept R)" in note for note in table.notes)
