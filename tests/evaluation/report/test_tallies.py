from esc_models.evaluation.report.tallies import count_repeats, shorten_confusion


def test_a_small_matrix_is_whole_with_its_commonest_strategy_first():
    confusion = shorten_confusion({"A": {"A": 1, "B": 2}, "B": {"A": 0, "B": 5}})
    assert (confusion.names, confusion.pooled) == (["B", "A"], 0)
    assert confusion.counts == [[5, 0], [2, 1]]


def test_a_large_matrix_pools_its_rarest_strategies_and_loses_no_count():
    names = [str(n) for n in range(20)]
    confusion = shorten_confusion({gold: dict.fromkeys(names, int(gold)) for gold in names})
    assert (confusion.names, confusion.pooled) == (names[:7:-1], 8)
    assert confusion.counts[0] == [19] * 12 + [8 * 19]
    assert confusion.counts[-1] == [28] * 12 + [8 * 28]


def test_only_replies_that_recur_are_listed():
    repeats = count_repeats(["a", "", "b", "", "b", ""])
    assert (repeats.distinct, repeats.commonest) == (3, [("", 3), ("b", 2)])
