import json
import random
from collections import Counter
from dataclasses import replace

import pytest
from datasets import load_dataset

from esc_models import InputError, ModernProcessor, export_esconv, load_esconv
from esc_models.data.builder import annotate_split
from esc_models.data.corpora.sample import SAMPLE_DIALOGUES, SAMPLE_GRAPH
from esc_models.data.corpus import read_corpus
from esc_models.data.protocols import cut_examples
from esc_models.data.strategies import STRATEGIES


def write_corpus(path, reply="Is it the rent?", held="I miss my dog."):
    def dialogue(split, text, strategy):
        said = [
            {"speaker": "usr", "text": text},
            {"speaker": "sys", "text": reply, "strategy": strategy},
        ]
        return {"split": split, "situation": "Money.", "dialog": said}

    rows = [dialogue("train", f"{who} lost a job.", "Question") for who in ("I", "We", "She")]
    rows += [dialogue("validation", held + " So." * n, "Others") for n in range(3)]
    path.write_text(json.dumps(rows))
    return path


class Counting:
    def __init__(self, digest, fail=False):
        self.digest, self.fail, self.calls = digest, fail, 0

    def annotate(self, dialogues):
        self.calls += 1
        if self.fail and self.calls > 1:
            raise KeyboardInterrupt
        return list(dialogues)


def test_the_sample_has_all_eight_strategies_in_each_split(sample):
    for examples in sample[1].values():
        assert set(examples["gold_strategy"]) == set(STRATEGIES)
        assert "strategy" not in examples.column_names


def test_the_cache_follows_the_content_and_the_knowledge_and_takes_only_public_dialogues():
    def calls(dialogues, digest):
        annotator = Counting(digest)
        rows = annotate_split("train", dialogues, annotator)
        assert rows["situation"] == [dialogue.situation for dialogue in dialogues]
        return annotator.calls, bool(rows.cache_files)

    first, second = read_corpus(SAMPLE_DIALOGUES)["train"][:2]
    assert calls([first], "one") == (1, True)
    assert calls([replace(first, origin="moved.json")], "one") == (0, True)
    assert calls([second], "one") == calls([first], "two") == (1, True)
    edited = [first, replace(second, situation="Edited.")]
    assert calls(edited, "one") == calls(edited, "one") == (1, False)


def test_an_interrupted_build_is_not_taken_for_a_whole_one():
    dialogues = read_corpus(SAMPLE_DIALOGUES)["train"] * 3
    with pytest.raises(KeyboardInterrupt):
        annotate_split("train", dialogues, Counting("cut", fail=True))
    assert len(annotate_split("train", dialogues, Counting("cut"))) == len(dialogues)


def test_only_the_training_split_fits_the_processor(processor, tmp_path):
    fitted, data = load_esconv(write_corpus(tmp_path / "corpus.json"), processor)
    assert fitted.strategies == ["Question"]
    assert "job" in " ".join(fitted.frequent_anchors)
    assert "dog" not in " ".join(fitted.frequent_anchors)
    assert (data["validation"][0]["gold_strategy"], data["validation"][0]["strategy_labels"]) == (
        "Others",
        -100,
    )


def test_a_checkpoints_processor_keeps_its_numbering_on_other_data(processor, tmp_path):
    processor.save_pretrained(tmp_path / "saved")
    stored = ModernProcessor.from_pretrained(tmp_path / "saved")
    fitted, data = load_esconv(write_corpus(tmp_path / "corpus.json"), stored)
    assert fitted.to_dict() == processor.to_dict()
    assert data["validation"][0]["strategy_labels"] == STRATEGIES.index("Others")


def test_nothing_of_a_reply_reaches_its_own_source(processor, tmp_path):
    def source(reply):
        path = write_corpus(tmp_path / "corpus.json", reply=reply)
        _, data = load_esconv(path, processor)
        return data["validation"][0]["input_ids"]

    assert source("Thank you, I love that!") == source("Is the exam hard?")


def test_training_and_chat_encode_a_conversation_alike(sample):
    processor, data = sample
    dialogues = {d.id: d for d in read_corpus(SAMPLE_DIALOGUES)["validation"]}
    for row in data["validation"]:
        name, _, stop = row["id"].partition(":")
        said = dialogues[name].utterances[: int(stop)]
        messages = [{"role": u.speaker, "content": u.text} for u in said]
        inputs = processor({"messages": messages, "situation": dialogues[name].situation})
        assert inputs["input_ids"] == [row["input_ids"]]
        assert inputs["segment_ids"] == [row["segment_ids"]]
    assert max(Counter(map(len, data["validation"]["concepts"]))) > 1


def test_plain_load_dataset_opens_the_export(backbone, tmp_path):
    processor = ModernProcessor.from_backbone(backbone, conceptnet=SAMPLE_GRAPH)
    corpus = write_corpus(tmp_path / "corpus.json", reply="Thank you so much!", held="My job.")
    export_esconv(corpus, processor, tmp_path / "out")
    data = load_dataset(str(tmp_path / "out"))
    assert list(data) == ["train", "validation"]
    assert (tmp_path / "out").stat().st_mode & 0o077 == 0
    seeker, supporter = data["validation"][0]["messages"]
    assert (seeker["role"], seeker["content"], seeker["concepts"]) == ("user", "My job.", ["job"])
    assert (supporter["strategy"], supporter["emotion"]) == ("Others", "gratitude")
    with pytest.raises(InputError, match="exists already"):
        export_esconv(corpus, processor, tmp_path / "out")


def test_a_sample_of_the_real_corpus_gives_its_counts_and_fits_the_source(corpora, tmp_path):
    """The whole corpus's counts are in test_protocols.py. Encoding takes 64 dialogues at once."""
    for name, dialogues in (("train.txt", 130), ("valid.txt", 20), ("test.txt", 20)):
        lines = (corpora / "esconv" / name).read_bytes().splitlines()
        (tmp_path / name).write_bytes(b"\n".join(random.Random(0).sample(lines, dialogues)))
    processor = ModernProcessor.from_backbone(
        "facebook/bart-base", emotions=None, max_source_length=128
    )
    fitted, data = load_esconv(tmp_path, processor)
    assert data.num_rows == {
        split: sum(len(cut_examples(dialogue, "merged")) for dialogue in dialogues)
        for split, dialogues in read_corpus(tmp_path).items()
    }
    assert tuple(fitted.strategies) == STRATEGIES
    assert max(data["train"]["length"]) == 128
