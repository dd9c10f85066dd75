"""From a corpus to the `DatasetDict` that a Trainer takes, or to Parquet for anyone else."""

import logging
import secrets
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from datasets import Dataset, DatasetDict, Features, Value, concatenate_datasets

from esc_models.core.errors import InputError
from esc_models.core.files import is_occupied, staged
from esc_models.data.builder import annotate_split, row_to_dialogue
from esc_models.data.corpora.crowd_talk import crowd_talk_in
from esc_models.data.corpus import EMPATHETIC_DIALOGUES, Corpus, Source, hold_out, open_corpus
from esc_models.data.dialogue import Dialogue
from esc_models.data.formats.layout import Layout
from esc_models.data.openings import opened_abruptly, written_openings
from esc_models.data.processor import DialogueProcessor
from esc_models.data.protocols import PAPER_REFERENCE_TOKENS, Example, as_read, cut_examples

_CARD = """\
---
configs:
- config_name: default
  data_files:
{files}---

Emotional-support dialogues, one a row, exported by esc-models. A model detected each message's
`emotion`, and `concepts` are the terms of a concept graph that it mentions. The corpus keeps its
own licence (ESConv's is CC BY-NC 4.0), and ConceptNet's is CC BY-SA 4.0.
"""

logger = logging.getLogger(__name__)

AnyProcessor = TypeVar("AnyProcessor", bound=DialogueProcessor)


def load_esconv(
    path: Source,
    processor: AnyProcessor,
    protocol: str = "merged",
    *,
    skip_crowd_talk: bool = False,
    abrupt_openings: float = 0.0,
    **layout: str | None,
) -> tuple[AnyProcessor, DatasetDict]:
    """A copy of the processor fitted to the training split, and every split's encoded examples.

    A corpus without a validation split gets one from its training dialogues. What a
    checkpoint's processor has learned is kept out of validation. A turn-causal processor packs the
    training split, so that a row holds many replies.

    Args:
        path: A file, a folder, a Hub dataset's name, a `Dataset` or a `DatasetDict`. With None,
            the official corpus is fetched.
        skip_crowd_talk: Keep replies about the crowd workers' survey and buttons out of the
            targets of ESConv's training split. Other corpora stay whole.
        abrupt_openings: The share of training dialogues that lose their greetings, and the share
            that lose their situation. As many model-written openings join them, or all there are.
        layout: The corpus's own `dialogue_column`, `speaker_column`, `text_column`,
            `strategy_column`, `situation_column`, `split_column`, `seeker_column`,
            `supporter_column`, `seeker_role`, `supporter_role`, `sheet` and `hidden_rows`.
    """
    corpus = hold_out(open_corpus(path, protocol, Layout(**layout)), processor.learned)
    return fit_and_encode(corpus, processor, protocol, skip_crowd_talk, abrupt_openings)


def load_empathetic_dialogues(
    path: Source, processor: AnyProcessor, **layout: Any
) -> tuple[AnyProcessor, DatasetDict]:
    """As `load_esconv`, but None for `path` fetches EmpatheticDialogues."""
    return load_esconv(EMPATHETIC_DIALOGUES if path is None else path, processor, **layout)


def export_esconv(
    path: Source, processor: DialogueProcessor, folder: str | Path, **layout: str | None
) -> None:
    """Write the dialogues with their emotions and concepts, for `datasets.load_dataset(folder)`."""
    folder = Path(folder).resolve()
    if is_occupied(folder):
        raise InputError(f"{folder}: exists already; export to a new folder")
    corpus = open_corpus(path, "merged", Layout(**layout))
    with staged(folder, private=True) as draft:
        draft.mkdir()
        for split, dialogues in corpus.items():
            annotated = annotate_split(split, dialogues, processor.knowledge)
            annotated.to_parquet(draft / f"{split}.parquet")
        files = "".join(f"  - split: {split}\n    path: {split}.parquet\n" for split in corpus)
        (draft / "README.md").write_text(_CARD.format(files=files), "utf-8")


def fit_and_encode(
    corpus: Corpus,
    processor: AnyProcessor,
    protocol: str,
    skip_crowd_talk: bool = False,
    abrupt_openings: float = 0.0,
) -> tuple[AnyProcessor, DatasetDict]:
    train = annotate_split("train", corpus["train"], processor.knowledge)
    fitted = processor.fit(map(row_to_dialogue, train))
    data = DatasetDict()
    for split, dialogues in corpus.items():
        if split == "train":
            data[split] = encode_split(
                split, dialogues, fitted, protocol, True, skip_crowd_talk, abrupt_openings, train
            )
        else:
            data[split] = encode_split(split, dialogues, fitted, protocol)
    if count := round(abrupt_openings * len(train)):
        written = encode_split("openings", written_openings(count), fitted, protocol, packed=True)
        data["train"] = concatenate_datasets([data["train"], written])
    return fitted, data


def encode_split(
    split: str,
    dialogues: Sequence[Dialogue],
    processor: DialogueProcessor,
    protocol: str,
    packed: bool = False,
    skip_crowd_talk: bool = False,
    abrupt_openings: float = 0.0,
    annotated: Dataset | None = None,
) -> Dataset:
    """A row for each example: the model's inputs and labels, and what people want to read.

    With `packed`, the rows are those that the processor packs each dialogue's examples into.
    `annotated` is what `annotate_split` gave for these dialogues, if it has been called.
    """
    skipped = crowd_talk_in(dialogues, protocol) if skip_crowd_talk else set()

    def targets(dialogue: Dialogue) -> list[Example]:
        return [e for e in cut_examples(dialogue, protocol) if e.id not in skipped]

    if not any(map(targets, dialogues)):
        raise InputError(f"the {split} split has no supporter's reply to learn or score")
    if skipped:
        logger.info(
            "%d replies of the %s split are crowd talk, and not learned", len(skipped), split
        )
    limit = PAPER_REFERENCE_TOKENS if protocol == "paper" else None
    # No column may be called "strategy": handed to `generate`, it would force the gold one.
    features = Features({**processor.columns(packed), "length": Value("int32")})

    def encode(batch: Mapping[str, list[Any]]) -> dict[str, list[Any]]:
        rows: list[Mapping[str, Any]] = []
        for values in zip(*batch.values(), strict=True):
            dialogue = row_to_dialogue(dict(zip(batch, values, strict=True)))
            dialogue, examples = opened_abruptly(dialogue, targets(dialogue), abrupt_openings)
            dialogue = as_read(dialogue, protocol)
            sources = processor.encode(dialogue, [example.start for example in examples])
            encoded = [
                source
                | processor.encode_reply(example, limit)
                | {
                    "id": example.id,
                    "gold_strategy": None if protocol == "paper" else example.strategy,
                }
                for example, source in zip(examples, sources, strict=True)
            ]
            rows += processor.pack(encoded) if packed else encoded
        columns = {column: [row[column] for row in rows] for column in processor.columns(packed)}
        return columns | {"length": [len(row["input_ids"]) for row in rows]}

    if annotated is None:
        annotated = annotate_split(split, dialogues, processor.knowledge)
    return annotated.map(
        encode,
        batched=True,
        batch_size=64,
        remove_columns=annotated.column_names,
        features=features,
        # Encoding is quick, so it is never reused. With a name, `map` does not hash the processor.
        keep_in_memory=True,
        new_fingerprint=secrets.token_hex(8),
        load_from_cache_file=False,
        desc=f"Encoding {split} split",
    )
