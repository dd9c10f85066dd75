from esc_models.evaluation.metrics.concepts import (
    score_concept_rows,
    score_concepts,
)
from esc_models.models.ectg.graph.floor import about_concepts
from esc_models.models.ectg.graph.transitions import TransitionGraph


def test_counts_are_summed_over_replies_before_dividing():
    scores = score_concepts([["a", "b", "c"], ["d"], []], [["a"], ["d", "e"], ["f", "g"]])
    assert scores == {"concept_precision": 50, "concept_recall": 40}
    assert score_concepts([[]], [[]]) == {"concept_precision": 0, "concept_recall": 0}


def test_the_floor_takes_as_many_of_the_commonest_tails_on_offer():
    pairs = [(["dog"], ["park"])] * 2 + [(["dog"], ["vet"])] * 3 + [(["exam"], ["grade"])] * 9
    graph = TransitionGraph.build(pairs)
    rows = []
    for gold, predicted in ((["park"], ["park"]), (["grade"], ["park", "vet"])):
        example = {"context_concepts": [graph.numbers(["dog"])]}
        about = about_concepts(graph, example | {"concept_labels": graph.numbers(gold)}, predicted)
        rows.append(about | {"predicted_concepts": predicted})
    assert [row["floor_concepts"] for row in rows] == [["vet"], ["vet", "park"]]
    assert score_concept_rows(rows) == {
        "concept_precision": 100 / 3,
        "concept_recall": 50,
        "concept_floor_precision": 0,
        "concept_floor_recall": 0,
        "concept_reachable": 50,
    }
