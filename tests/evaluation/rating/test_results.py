import pytest


def prefer(winner):
    """A simulated rater. `winner` gives the system to choose in a dialogue, or None for a tie."""

    def judge(dialogue, a, b):
        chosen = winner(dialogue)
        return ["tie" if chosen is None else "A" if chosen in a else "B"] * 4

    return judge


def test_raters_of_known_preference_come_back_as_counted_by_hand(make, report):
    study = make("--sample", 12)
    # Dialogues 0-7: three wins. 8: win, win, lose. 9: win, tie, lose. 10 and 11: tie, lose, lose.
    study.fill(prefer(lambda d: "OURS" if d < 10 else None), 1)
    study.fill(prefer(lambda d: "OURS" if d < 9 else None if d == 9 else "BASE"), 2)
    study.fill(prefer(lambda d: "OURS" if d < 8 else "BASE"), 3)
    results = report(study)
    assert results["comparisons"]["base"]["empathy"] == {
        **{"items": 12, "dialogues": 12, "win": 9, "tie": 1, "lose": 2},
        "p_value": pytest.approx(2 * (1 + 11 + 55) / 2**11),
        "votes": {"win": 27, "tie": 3, "lose": 6},
    }
    observed, chance = (8 + 3 * 1 / 3) / 12, (27**2 + 3**2 + 6**2) / 36**2
    kappa = pytest.approx((observed - chance) / (1 - chance))
    assert results["agreement"]["empathy"] == {"items": 12, "kappa": kappa}
    words = " ".join(report(study, text=True).split())
    assert "ours against base" in words
    assert "empathy 12 9 1 2 0.0654 27/3/6" in words
    assert "empathy 12 0.379" in words


def test_each_opponent_has_its_own_count(make, report):
    study = make("--raters", 1, systems=["ours", "base", "best"])
    study.fill(lambda _, a, b: ["A" if "BEST" in a or "BASE" in b else "B"] * 4)
    counts = {name: each["fluency"] for name, each in report(study)["comparisons"].items()}
    assert (counts["base"]["win"], counts["best"]["lose"]) == (10, 10)
    assert "undefined: no item has two raters" in report(study, text=True)


def test_raters_who_always_say_a_favour_no_system_and_do_not_agree(make, report):
    study = make("--raters", 2)
    for rater in (1, 2):
        study.fill(lambda *_: ["A", "A", "A", "tie"], rater)
    results = report(study)
    assert results["comparisons"]["base"]["fluency"]["tie"] == 10
    assert results["agreement"]["fluency"]["kappa"] == pytest.approx(-1)
    assert results["agreement"]["information"] == {"items": 10, "kappa": None}
    text = report(study, text=True)
    assert "only ties" in text
    assert "undefined: every answer is the same" in text


def test_grades_give_means_and_a_paired_test(make, report):
    study = make("--study", "ratings", "--raters", 2, "--sample", 12)
    study.fill(lambda d, r: [4 + d % 2, 3, 3, 5, "yes"] if "OURS" in r else [2, 3, 4, 5, "No"], 1)
    study.fill(lambda d, r: ["4,0", 3, 3, 5, 1] if "OURS" in r else ["3.0", 3, 3, 5, d % 2], 2)
    results = report(study)
    # Six items average 4 and six 4.5; the table's t for 11 degrees of freedom is 2.201.
    margin = 2.201 * 0.25 / 11**0.5
    interval = pytest.approx([4.25 - margin, 4.25 + margin], abs=1e-4)
    assert results["means"]["ours"]["empathy"] == {"items": 12, "mean": 4.25, "interval": interval}
    assert [a["mean"] for a in results["means"]["base"].values()] == [2.5, 3, 3.5, 5, 0.25]
    counts = [(c["win"], c["tie"], c["lose"]) for c in results["comparisons"]["base"].values()]
    assert counts == [(12, 0, 0), (0, 12, 0), (0, 0, 12), (0, 12, 0), (12, 0, 0)]
    assert "ours empathy 12 4.25 4.08 to 4.42" in " ".join(report(study, text=True).split())


def test_a_lenient_rater_who_graded_one_system_only_wins_it_nothing(make, report):
    study = make("--study", "ratings", "--raters", 2)
    study.fill(lambda *_: [2, 2, 2, 2, ""], 1)
    study.fill(lambda _, reply: [5, 5, 5, 5, ""] if "OURS" in reply else [""] * 5, 2)
    results = report(study)
    assert results["comparisons"]["base"]["empathy"]["tie"] == 10
    assert results["means"]["ours"]["specificity"] == {"items": 0, "mean": None, "interval": None}
    assert "ours specificity 0 - -" in " ".join(report(study, text=True).split())


def test_unfinished_and_blank_sheets_are_counted_and_named(make, report, caplog):
    study = make("--sample", 14)
    study.fill(prefer(lambda _: "OURS"), 1)
    rows = study.fill(prefer(lambda _: "BASE"), 2)
    study.save([*rows[:4], rows[4][:5]], 2)
    results = report(study)
    assert [(r["answered"], r["asked"]) for r in results["raters"]] == [(56, 56), (13, 56), (0, 56)]
    assert [aspect["items"] for aspect in results["agreement"].values()] == [4, 3, 3, 3]
    assert f"{study.sheet(3)}: no answers in this sheet" in caplog.text
    assert "Rater 2: 43 of 56 answers are missing" in caplog.text
    text = report(study, text=True)
    assert f"Rater 2: only 13 of 56 answers ({study.sheet(2)})\nRater 3: no answers" in text
    assert "Some items share a dialogue" in text
