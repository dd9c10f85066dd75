import logging
import shutil
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file, save_file

from esc_models import CauseExtractor, InputError
from esc_models.core import cache as stages
from esc_models.data.corpora.sample import SAMPLE_DIALOGUES
from esc_models.data.corpus import read_corpus
from esc_models.data.dialogue import Dialogue, Utterance
from esc_models.models.ectg.causes.extractor import ekman_group
from esc_models.models.ectg.causes.pointer import POINTER_FILE, CausePointer, ask
from esc_models.models.ectg.causes.reccon import CauseCase
from esc_models.models.ectg.graph.learning import learn_graph
from esc_models.training.tiny import tiny_encoder, word_tokenizer

TEXT = "Well, I lost my job today."


class Sad:
    digest = "sad"

    def __call__(self, texts):
        return ["grief"] * len(texts)


@pytest.fixture(scope="module")
def extractor():
    """It has learned that sadness has a cause in one text, and happiness has none there."""
    encoder = tiny_encoder([Dialogue((Utterance("seeker", f"{TEXT} sadness happiness"),))], 0)
    cases = [CauseCase(TEXT, "sadness", spans=((8, 19),)), CauseCase(TEXT, "happiness")] * 16
    return CauseExtractor(CausePointer.train(cases, str(encoder), 0, 150, 0), Sad())


def test_it_gives_the_learned_span_with_offsets_or_none(extractor):
    cause = extractor(TEXT)
    assert (cause.text, cause.start, cause.end, cause.emotion) == ("lost my job", 8, 19, "grief")
    assert extractor(TEXT, emotion="joy") is None
    assert [bool(found) for found in extractor([TEXT] * 2, ["joy", "sadness"])] == [False, True]
    batch = extractor([TEXT, "", "🙂 " * 5000])
    assert (batch[0].text, batch[1]) == (cause.text, None)


def test_it_is_saved_and_opened_alone(extractor, tmp_path):
    extractor.save_pretrained(tmp_path)
    assert CauseExtractor.from_pretrained(tmp_path)(TEXT, "grief") == extractor(TEXT)
    file = tmp_path / POINTER_FILE
    file.write_bytes(file.read_bytes()[:-9])
    with pytest.raises(InputError, match="cut off or damaged"):
        CauseExtractor.from_pretrained(tmp_path)


def test_the_best_span_never_ends_before_it_starts(extractor, monkeypatch):
    case = CauseCase("a b c", "sadness")
    question = ask(word_tokenizer(["a b c"], 9), case, 0)
    starts, ends = torch.tensor([[0.1, 0.3, 0.1, 0.5], [0.1, 0.2, 0.6, 0.1]]).log()
    monkeypatch.setattr(extractor, "point", lambda cases: [(question, starts, ends)])
    [cause] = extractor.best_spans([case])
    assert (cause.text, cause.probability) == ("a b", pytest.approx(0.9))


def test_a_question_is_context_text_and_emotion():
    tokenizer = word_tokenizer(["a b c d anger"], 9)
    question = ask(tokenizer, CauseCase("c d", "anger", context=("a", "b")), context_turns=1)
    assert tokenizer.decode(question.ids) == "[CLS] b [SEP] c d [SEP] anger [SEP]"
    assert question.words == [(3, 3, 0, 1), (4, 4, 2, 3)]


def test_detected_emotions_fall_into_ekmans_groups():
    groups = map(ekman_group, ["Gratitude", "annoyance", "curiosity", "neutral"])
    assert list(groups) == ["happiness", "anger", "surprise", "neutral"]


@pytest.mark.parametrize(("spans", "concepts"), [(True, ["job", "lose"]), (False, ["today"])])
def test_keywords_come_from_the_cause_span_or_else_the_whole_utterance(extractor, spans, concepts):
    echo = Utterance("seeker", TEXT), Utterance("supporter", TEXT)
    other = Dialogue((Utterance("seeker", "?"), Utterance("supporter", "?")))
    echoes = [Dialogue((Utterance("supporter", "?" * times), *echo)) for times in (1, 2, 3)]
    graph = learn_graph(echoes + [other] * 200, extractor if spans else None)
    assert set(graph.concepts) == {"job", "lose", *concepts}


def test_a_corpuss_spans_are_looked_up_in_any_order_and_others_still_found(extractor, monkeypatch):
    texts = [[TEXT, ""], ["", TEXT, TEXT], [TEXT]]
    first, second, other = (Dialogue(tuple(Utterance("seeker", t) for t in d)) for d in texts)
    own, cause, blank = CauseExtractor(extractor.pointer, Sad()), (8, 19), (0, 0)
    own.corpus_spans([first, second])
    with monkeypatch.context() as patch:
        patch.setattr(own, "point", None)
        assert own.spans([second, first]) == [blank, cause, cause, cause, blank]
    assert own.spans([first, other]) == [cause, blank, cause]


@pytest.mark.parametrize("public", [True, False])
def test_an_interrupted_stage_repeats_no_finished_part(monkeypatch, tmp_path, public):
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path))
    monkeypatch.setattr(stages, "_ITEMS_AT_ONCE", 2)
    seen = []

    def double(part, fails_at=None):
        if fails_at in part:
            raise KeyboardInterrupt
        seen.extend(part)
        return [2 * n for n in part]

    with pytest.raises(KeyboardInterrupt):
        stages.cached_map("doubles", None, lambda part: double(part, 3), [1, 2, 3, 4, 5], public)
    assert stages.cached_map("doubles", None, double, [1, 2, 3, 4, 5], public) == [2, 4, 6, 8, 10]
    assert seen == [1, 2, 3, 4, 5]
    stages.cached_map("doubles", "other settings", double, [1, 2], public)
    assert seen[5:] == [1, 2]
    assert any(tmp_path.iterdir()) == public


def test_a_corpus_without_a_repeated_transition_is_refused():
    with pytest.raises(InputError, match="there is no graph"):
        learn_graph(
            [Dialogue(read_corpus(SAMPLE_DIALOGUES)["train"][0].utterances[:2])], causes=None
        )


def test_a_backbone_is_reported_for_lacking_its_own_weights_and_not_the_head(
    extractor, tmp_path, caplog, monkeypatch
):
    monkeypatch.setattr(logging.getLogger("transformers"), "propagate", True)
    caplog.set_level(logging.WARNING, "transformers")
    extractor.pointer.network({})
    assert not caplog.text
    shutil.copytree(extractor.pointer.backbone, tmp_path, dirs_exist_ok=True)
    weights = load_file(tmp_path / "model.safetensors")
    del weights["embeddings.LayerNorm.bias"]
    save_file(weights, tmp_path / "model.safetensors")
    replace(extractor.pointer, backbone=str(tmp_path), backbone_digest=None).network({})
    assert "lacks weights, such as bert.embeddings.LayerNorm.bias" in caplog.text


def test_an_extractor_refuses_a_backbone_that_was_trained_since(extractor, tmp_path):
    shutil.copytree(extractor.pointer.backbone, tmp_path, dirs_exist_ok=True)
    moved = replace(extractor.pointer, backbone=str(tmp_path))
    moved.network({})
    weights = load_file(tmp_path / "model.safetensors")
    weights["embeddings.LayerNorm.bias"] = weights["embeddings.LayerNorm.bias"] + 1e-4
    save_file(weights, tmp_path / "model.safetensors")
    with pytest.raises(InputError, match=f"extractor was trained on other weights than {tmp_path}"):
        moved.network({})
