import pytest
from hypothesis import given
from hypothesis import strategies as st
from nltk.metrics.agreement import AnnotationTask

from esc_models.evaluation.rating.statistics import fleiss_kappa, mean_interval, sign_test


def test_kappa_of_the_well_known_example_with_fourteen_raters():
    counts = [
        [0, 0, 0, 0, 14],
        [0, 2, 6, 4, 2],
        [0, 0, 3, 5, 6],
        [0, 3, 9, 2, 0],
        [2, 2, 8, 1, 1],
        [7, 7, 0, 0, 0],
        [3, 2, 6, 3, 0],
        [2, 5, 3, 2, 2],
        [6, 5, 2, 1, 0],
        [0, 2, 2, 3, 7],
    ]
    items = [[answer for answer, n in enumerate(row) for _ in range(n)] for row in counts]
    assert fleiss_kappa(items) == pytest.approx(0.210, abs=5e-4)


def test_items_with_unequal_numbers_of_raters_weigh_the_same():
    # Agreement (1 + 1/3 + 1) / 3 = 7/9; shares 5/9 and 4/9, so chance is 41/81.
    assert fleiss_kappa([[1, 1], [1, 1, 0], [0, 0, 0, 0]]) == pytest.approx(22 / 40)


@given(st.lists(st.lists(st.integers(1, 5), min_size=3, max_size=3), max_size=8))
def test_kappa_is_nltks_multi_pi(items):
    items = [*items, [1, 2, 2]]
    answers = [(r, n, answer) for n, item in enumerate(items) for r, answer in enumerate(item)]
    assert fleiss_kappa(items) == pytest.approx(AnnotationTask(answers).pi(), abs=1e-9)


def test_kappa_is_undefined_without_items_or_with_one_answer_throughout():
    assert fleiss_kappa([]) is None
    assert fleiss_kappa([[3, 3], [3, 3, 3]]) is None


def test_the_sign_test_is_exact_and_two_sided():
    assert sign_test(8, 2) == sign_test(2, 8) == pytest.approx(2 * (1 + 10 + 45) / 1024)
    assert sign_test(3, 3) == 1
    assert sign_test(0, 0) is None


def test_an_interval_is_students_and_stays_on_the_scale():
    # The standard error is 1 / sqrt(3), and the table's t for 2 degrees of freedom is 4.303.
    assert mean_interval([2, 3, 4], 0, 9) == pytest.approx([0.516, 5.484], abs=1e-3)
    assert mean_interval([2, 3, 4], 1, 5) == [1, 5]
    assert mean_interval([2], 1, 5) is None
