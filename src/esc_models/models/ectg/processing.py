"""From a conversation to ECTG's tensors."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from itertools import chain
from pathlib import Path
from types import EllipsisType
from typing import Any, Self

import numpy as np
from datasets import List, Value
from tokenizers import Tokenizer
from tokenizers.models import WordPiece
from transformers import PreTrainedTokenizerBase

from esc_models.core.config import read_config
from esc_models.core.errors import InputError
from esc_models.core.fine_tuning import is_checkpoint
from esc_models.core.format import Name, lasting_name, read_json, reading, require_file
from esc_models.core.tokenizer import check_tokenizer, load_tokenizer, tokenizer_digest
from esc_models.data.dialogue import Dialogue, Utterance
from esc_models.data.processor import DialogueCollator, DialogueProcessor
from esc_models.data.protocols import Example
from esc_models.data.requests import Request
from esc_models.evaluation.metrics.concepts import score_concepts
from esc_models.knowledge.emotions.adapter import ADAPTER_FILE
from esc_models.models.ectg.batching import collate
from esc_models.models.ectg.causes.extractor import CauseExtractor
from esc_models.models.ectg.causes.pointer import POINTER_FILE
from esc_models.models.ectg.configuration import DEFAULT_ENCODER, EctgConfig
from esc_models.models.ectg.forcing import parse_concepts
from esc_models.models.ectg.graph.floor import about_concepts
from esc_models.models.ectg.graph.keywords import content_words
from esc_models.models.ectg.graph.learning import learn_graph
from esc_models.models.ectg.graph.transitions import GRAPH_FILE, TransitionGraph
from esc_models.models.ectg.knowledge import CauseKnowledge
from esc_models.models.ectg.source import Turn, latest_turns, spell, tokenize, whole_messages

ENCODER_TOKENIZER_FILE = "utterance_tokenizer.json"

_CONCEPT_TOKENS = 128
_CONCEPTS_OF_A_TURN = 32
_SPLIT_CONTRACTION = re.compile(r"(?<=\w) (['\u2019]) (?=(?:s|t|m|d|re|ve|ll)\b)", re.IGNORECASE)


class EctgProcessor(DialogueProcessor):
    """Finds a conversation's concepts in the graph, and tokenizes it for both encoders.

    Args:
        utterance_backbone: The BERT that encodes single utterances.
        max_source_length: Tokens of context for the generator. The concepts come on top.
        max_utterances: The latest turns that are read. Messages in a row are one turn.
        max_utterance_length: Tokens of each that the utterance encoder reads.
        max_reply_length: Tokens of a reply that are learned or scored.
        use_graph: It must agree with the model's.
    """

    knowledge: CauseKnowledge = CauseKnowledge()
    takes_concepts = True
    files = (
        *DialogueProcessor.files,
        ADAPTER_FILE,
        GRAPH_FILE,
        POINTER_FILE,
        ENCODER_TOKENIZER_FILE,
    )
    _encoder: Tokenizer

    def __init__(
        self,
        tokenizer: PreTrainedTokenizerBase,
        utterance_backbone: str = DEFAULT_ENCODER,
        max_source_length: int = 256,
        max_utterances: int = 8,
        max_utterance_length: int = 128,
        max_reply_length: int = 256,
        use_graph: bool = True,
    ) -> None:
        if min(max_source_length, max_utterance_length, max_reply_length) < 4 or max_utterances < 1:
            raise InputError("each length must be at least 4, and max_utterances at least 1")
        super().__init__(tokenizer)
        self.utterance_backbone = utterance_backbone
        self.max_source_length = max_source_length
        self.max_utterances = max_utterances
        self.max_utterance_length = max_utterance_length
        self.max_reply_length = max_reply_length
        self.use_graph = use_graph

    @classmethod
    def from_backbone(
        cls,
        backbone: Name,
        *,
        causes: CauseExtractor | EllipsisType | None = ...,
        encoder: Name = DEFAULT_ENCODER,
        **settings: Any,
    ) -> Self:
        """A processor for `load_empathetic_dialogues` or `load_esconv` to fit.

        Args:
            backbone: The generator's BERT or BART. Or an ECTG checkpoint, which gives its own
                settings, extractor and graph, and so needs no other argument.
            causes: With None, "w/o span analysis", keywords come from whole utterances.
            encoder: The BERT for single utterances.
            settings: As for the constructor.
        """
        if is_checkpoint(backbone, EctgConfig):
            if causes is not ...:
                raise InputError(f"{backbone}: keeps its own cause extractor; leave out causes")
            if encoder != DEFAULT_ENCODER:
                settings["utterance_backbone"] = lasting_name(encoder)
            return super().from_backbone(backbone, **settings)
        if causes is ...:
            raise InputError(f"{backbone}: a plain backbone needs causes=CauseExtractor or None")
        positions = read_config(backbone, "bert", "bart").max_position_embeddings
        limits = {
            "max_source_length": positions - _CONCEPT_TOKENS - 1,
            "max_reply_length": positions,
            "max_utterance_length": read_config(encoder, "bert").max_position_embeddings,
        }
        with reading(backbone):
            tokenizer = load_tokenizer(backbone)
        processor = cls(tokenizer, lasting_name(encoder), **settings)
        for name, limit in limits.items():
            if getattr(processor, name) > limit:
                raise InputError(f"{name} must be at most {limit} with these backbones")
        with reading(encoder):
            processor._encoder = load_tokenizer(encoder).backend_tokenizer
        processor._encoder.no_padding()
        processor._encoder.no_truncation()
        processor.knowledge = CauseKnowledge(causes, only_causes=not processor.use_graph)
        return processor

    @property
    def graph(self) -> TransitionGraph:
        if not self.use_graph:
            raise InputError("this model was trained without the graph")
        if self.knowledge.graph is None:
            raise InputError("no graph yet; use the processor that loading the corpus returns")
        return self.knowledge.graph

    @property
    def knows_graph_sources(self) -> bool:
        """A graph of format 1 cannot tell new dialogues from those that gave its edges."""
        return self.use_graph and self.graph.sources is not None

    @property
    def vertex_tokens(self) -> list[list[int]]:
        return spell(self.tokenizer, self.graph.concepts)["input_ids"]

    @property
    def model_input_names(self) -> list[str]:
        of_graph = ["utterance_ids", "utterance_numbers", "context_concepts", "edge_counts"]
        given = ["concept_input_ids", "concepts_given"]
        return ["input_ids", "attention_mask", *(of_graph if self.use_graph else given)]

    def model_settings(self) -> dict[str, Any]:
        """The fields of `EctgConfig` that follow from the tokenizer and the graph."""
        start, end = self._frame
        settings = {
            "bos_token_id": start,
            "decoder_start_token_id": start,
            "eos_token_id": end,
            "pad_token_id": self.tokenizer.pad_token_id,
            "utterance_tokenizer_digest": tokenizer_digest(self._encoder),
            "utterance_backbone": self.utterance_backbone,
            "use_graph": self.use_graph,
        }
        if self.use_graph:
            settings["concepts"] = self.graph.concepts
            settings["concept_tokens"] = max(map(len, self.vertex_tokens))
            settings["concept_size"] = np.shape(self.graph.vectors)[1]  # type: ignore[arg-type]
        return settings

    def check_matches(self, config: EctgConfig) -> None:
        """Vertices are numbers, so they would silently stand for other concepts."""
        super().check_matches(config)
        concepts = self.graph.concepts if self.use_graph else []
        if self.use_graph != config.use_graph or concepts != config.concepts:
            raise InputError("the processor's graph is not the one that the model was built on")

    def fit(self, dialogues: Iterable[Dialogue]) -> Self:
        """A copy with the graph of these training dialogues. A checkpoint's keeps its own."""
        sources = list(dialogues)
        fitted = super().fit(sources)
        if self.use_graph and not self.from_checkpoint:
            graph = learn_graph(sources, self.knowledge.causes).with_sources(sources)
            fitted.knowledge = replace(self.knowledge, graph=graph)
        return fitted

    def columns(self, packed: bool) -> dict[str, Any]:
        numbers, text = List(Value("int32")), Value("string")
        columns = super().columns(packed) | dict.fromkeys(
            ("concept_labels", "token_concepts"), numbers
        )
        if self.use_graph:
            columns |= dict.fromkeys(("utterance_ids", "context_concepts"), List(numbers))
            columns["in_graph"] = Value("bool")
        else:
            columns |= {"concept_input_ids": numbers, "concepts": List(text)}
        return columns

    def encode(self, dialogue: Dialogue, stops: Sequence[int]) -> list[dict[str, Any]]:
        """The situation, if there is one, is read as the seeker's first message."""
        told = [Dialogue((Utterance("seeker", dialogue.situation),))] * bool(dialogue.situation)
        opening = [u for d in self.knowledge.annotate(told) for u in d.utterances]
        return [self._row(turns) for _, turns in self._read(opening, dialogue, stops)]

    def encode_reply(self, example: Example, limit: int | None = None) -> dict[str, Any]:
        """`labels`, the reply's vertices, and `reference`, of at most the first `limit` tokens."""
        spelled = spell(self.tokenizer, [example.reply])
        [ids], [offsets] = spelled["input_ids"], spelled["offset_mapping"]
        reference, ids = self._first_tokens(example.reply, ids, limit)
        # A reply too long loses its end token too, lest the model learn to stop mid-sentence.
        labels = [*ids, self._frame[1]][: self.max_reply_length]
        vertices, ends = [-1] * len(labels), [end - 1 for _, end in offsets[: len(ids)]]
        for word in content_words(example.reply) if self.use_graph else ():
            first, stop = bisect_right(ends, word.start), bisect_right(ends, word.end)
            for place in range(first, min(stop, len(labels))):
                vertices[place] = next(iter(self.graph.numbers([word.lemma])), -1)
        return {
            "labels": labels,
            "concept_labels": [vertex for vertex in dict.fromkeys(vertices) if vertex >= 0],
            "token_concepts": vertices,
            "reference": reference,
        } | ({"in_graph": self.graph.may_hold(example.dialogue)} if self.use_graph else {})

    def collate(self, rows: Sequence[Mapping[str, Any]]) -> dict[str, np.ndarray]:
        return collate(rows, self.tokenizer.pad_token_id, self.graph if self.use_graph else None)

    def kept_messages(self, dialogue: Dialogue, stops: Sequence[int]) -> list[int]:
        opening = [Utterance("seeker", dialogue.situation)] * bool(dialogue.situation)
        return [whole_messages(*read) for read in self._read(opening, dialogue, stops)]

    def reply_lengths(self, replies: Sequence[str]) -> list[int]:
        return [len(ids) + 1 for ids in spell(self.tokenizer, replies)["input_ids"]]

    def describe(self, row: Mapping[str, Any]) -> dict[str, Any]:
        if not self.use_graph:
            return {"concepts": row["concepts"]} if self.from_checkpoint else {}
        names = self.graph.concepts
        return {
            "concepts": [names[n] for turn in reversed(row["context_concepts"]) for n in turn],
            "target_concepts": [names[n] for n in row["concept_labels"]],
        }

    def review(self, row: Mapping[str, Any], reply: Mapping[str, Any]) -> dict[str, Any]:
        if not self.use_graph:
            given = self.tokenizer.decode(
                row["concept_input_ids"], clean_up_tokenization_spaces=False
            )
            return {"shown": {"Concepts given as text": given.split()}}
        about = about_concepts(self.graph, row, reply["predicted_concepts"])
        shown = {
            "Concepts found in it": self.describe(row)["concepts"],
            "Concepts predicted": reply["predicted_concepts"],
            "Concepts of the reference": about["reference_concepts"],
        }
        return about | {"shown": shown}

    def score_choices(self, real: np.ndarray, *choices: np.ndarray) -> dict[str, Any]:
        """The predicted concepts, then the gold ones."""
        if not self.use_graph:
            return {}
        predicted, gold = ([row[row >= 0] for row in ids] for ids in choices)
        return score_concepts(predicted, gold)

    def decode_replies(self, ids: Any) -> list[str]:
        """BERT's vocabulary does not say where the spaces were, so "i ' m" is joined again."""
        texts = super().decode_replies(ids)
        if not isinstance(self.tokenizer.backend_tokenizer.model, WordPiece):
            return texts
        return [_SPLIT_CONTRACTION.sub(r"\1", text) for text in texts]

    def forced(self, concepts: object) -> dict[str, Any]:
        words = parse_concepts(concepts)
        if words is None:
            return {}
        ids = self._concept_ids(words)
        if len(ids) > _CONCEPT_TOKENS:
            raise InputError(f"concepts: {len(ids)} tokens; the limit is {_CONCEPT_TOKENS}")
        return {"concepts": words, "concept_input_ids": ids}

    def explain(self, request: Request | None) -> dict[str, Any]:
        """The cause spans of the seeker's latest messages."""
        causes = []
        if request and self.knowledge.causes:
            numbers = list(request.seeker_contents)[-self.max_utterances :]
            found = self.knowledge.causes([request.seeker_contents[n] for n in numbers])
            causes = [{"message": n, **asdict(c)} for n, c in zip(numbers, found, strict=True) if c]
        return {"causes": causes, "transitions": []}

    @property
    def _frame(self) -> tuple[int, int]:
        """The generator's start and end tokens. BART's tokenizer knows them by BERT's names too."""
        return self.tokenizer.cls_token_id, self.tokenizer.sep_token_id

    def _read(
        self, opening: Sequence[Utterance], dialogue: Dialogue, stops: Sequence[int]
    ) -> Iterator[tuple[Sequence[Turn], list[Turn]]]:
        """For each stop, the messages that might be read, and the turns that are."""
        messages = tokenize([*opening, *dialogue.utterances], self.tokenizer, self._encoder)
        length = self.max_source_length
        for end in (len(opening) + stop for stop in stops):
            window = messages[max(end - length, 0) : end]
            yield window, latest_turns(window, self.max_utterances, length - 1)

    def _row(self, turns: Sequence[Turn]) -> dict[str, Any]:
        start, end = self._frame
        context = chain.from_iterable((*turn.generator_ids, end) for turn in reversed(turns))
        row: dict[str, Any] = {"input_ids": [start, *context]}
        if not self.use_graph:
            latest = dict.fromkeys(chain.from_iterable(turn.concepts for turn in turns))
            words = list(latest)[:_CONCEPTS_OF_A_TURN]
            ids = self._concept_ids(words)[:_CONCEPT_TOKENS]
            return row | {"concepts": words, "concept_input_ids": ids}
        first, last = self._encoder.encode("").ids
        room = self.max_utterance_length - 2
        return row | {
            "utterance_ids": [[first, *turn.encoder_ids[-room:], last] for turn in turns],
            "context_concepts": [
                self.graph.numbers(turn.concepts)[-_CONCEPTS_OF_A_TURN:] for turn in turns
            ],
        }

    def _concept_ids(self, words: Sequence[str]) -> list[int]:
        return list(chain.from_iterable(spell(self.tokenizer, words)["input_ids"]))

    def _check_tokenizers(self, config: Mapping[str, Any]) -> None:
        super()._check_tokenizers(config)
        if config["use_graph"]:
            digest, encoder = config.get("utterance_tokenizer_digest"), config["utterance_encoder"]
            check_tokenizer(self._encoder, "utterance tokenizer", digest, encoder["vocab_size"])

    def _save_parts(self, folder: Path) -> None:
        super()._save_parts(folder)
        self._encoder.save(str(folder / ENCODER_TOKENIZER_FILE), pretty=False)

    def _load_parts(self, name: Name, contents: Mapping[str, Any], hub: dict[str, Any]) -> None:
        super()._load_parts(name, contents, hub)
        read_json(name, ENCODER_TOKENIZER_FILE, hub)
        self._encoder = Tokenizer.from_file(str(require_file(name, ENCODER_TOKENIZER_FILE, hub)))


class DataCollatorForEctg(DialogueCollator):
    """Pads the rows of `load_empathetic_dialogues` into batches for the Trainer."""
