"""From training dialogues to the transition graph: emotions, spans, keywords, edges, vectors."""

import logging
from collections.abc import Iterable, Sequence
from itertools import groupby, pairwise

import numpy as np

from esc_models.core.cache import cached, cached_map
from esc_models.core.errors import InputError
from esc_models.data.corpora.public import are_public
from esc_models.data.dialogue import Dialogue, Utterance
from esc_models.knowledge.vocabulary import MIN_DIALOGUES, impersonal_in, shared_terms
from esc_models.models.ectg.causes.extractor import CauseExtractor
from esc_models.models.ectg.graph.keywords import Word, content_words, select_keywords
from esc_models.models.ectg.graph.transitions import TransitionGraph
from esc_models.models.ectg.graph.vgae import vertex_vectors

logger = logging.getLogger(__name__)


class NoGraphError(InputError):
    """The dialogues give no edge."""


def learn_graph(dialogues: Sequence[Dialogue], causes: CauseExtractor | None) -> TransitionGraph:
    """Without `causes`, keywords come from whole utterances. Every stage is cached."""
    texts = [utterance.text for dialogue in dialogues for utterance in dialogue.utterances]
    spans = causes.corpus_spans(dialogues) if causes else [(0, len(text)) for text in texts]
    public = are_public(dialogues)
    inside = cached_map("keywords", None, _tagged, list(zip(texts, spans, strict=True)), public)
    allowed = _shared_lemmas(dialogues)
    selected = select_keywords([[Word(*word) for word in words] for words in inside])
    keywords = ([lemma for lemma in lemmas if lemma in allowed] for lemmas in selected)
    pairs = []
    for dialogue in dialogues:
        turns = [
            (speaker, [(utterance.target, next(keywords)) for utterance in run])
            for speaker, run in groupby(dialogue.utterances, lambda utterance: utterance.speaker)
        ]
        for (by, said), (_, reply) in pairwise(turns):
            if by == "seeker" and (targets := [lemmas for target, lemmas in reply if target]):
                heads = [lemma for _, lemmas in said for lemma in lemmas]
                pairs.append((heads, [lemma for lemmas in targets for lemma in lemmas]))

    graph = TransitionGraph.build(pairs)
    if not len(graph):
        raise NoGraphError(
            f"of the keywords that {MIN_DIALOGUES} dialogues share, none of a message is followed "
            "twice by the same of a reply, so there is no graph; give more dialogues, or pass "
            "--use_graph false"
        )
    vectors, auc = cached("vectors", pairs, lambda: _vectors(graph), public)
    graph = graph.with_vectors(np.array(vectors), link_auc=auc)
    logger.info("The graph has %d concepts and %d edges", len(graph), graph.edges.nnz)
    return graph


def words_within(text: str, start: int, end: int) -> list[Word]:
    """The whole text is tagged, since a span may begin in the middle of a sentence."""
    return [word for word in content_words(text) if word.end > start and word.start < end]


def _shared_lemmas(dialogues: Sequence[Dialogue]) -> set[str]:
    """Those that may be vertices, which a checkpoint lists."""
    is_impersonal = impersonal_in(dialogues)

    def lemmas(said: Utterance) -> list[str]:
        words = content_words(said.text)
        return [word.lemma for word in words if is_impersonal(said.text[word.start : word.end])]

    return shared_terms(dialogues, lemmas)


def _vectors(graph: TransitionGraph) -> tuple[list[list[float]], float | None]:
    vectors, auc = vertex_vectors(graph)
    return vectors.tolist(), auc


def _tagged(spans: Iterable[tuple[str, tuple[int, int]]]) -> list[list[tuple]]:
    found = (words_within(text, *span) for text, span in spans)
    return [[(w.lemma, w.weight, w.start, w.end) for w in words] for words in found]
