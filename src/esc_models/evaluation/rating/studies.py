"""The studies: what raters are asked, and how they may write an answer."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache

_WHOLE_NUMBER = re.compile(r"(\d)[.,]00?")


@dataclass(frozen=True)
class Scale:
    """`answers` are those that a sheet offers, and `synonyms` what people write in their place."""

    hint: str
    answers: Mapping[str, int]
    synonyms: Mapping[str, int] = field(default_factory=dict)

    def parse(self, text: str) -> int | None:
        typed = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
        # An apostrophe is how one types a lone "=" into a spreadsheet.
        typed = typed.removeprefix("'").removesuffix(".")
        if number := _WHOLE_NUMBER.fullmatch(typed):
            typed = number[1]
        known = {answer.casefold(): value for answer, value in self.answers.items()}
        return known.get(typed, self.synonyms.get(typed))


@dataclass(frozen=True)
class Aspect:
    name: str
    scale: Scale
    question: str

    @property
    def heading(self) -> str:
        return f"{self.name} ({self.scale.hint})"


@dataclass(frozen=True)
class Study:
    """`context` and `replies` head a row's texts, and `remarks` its last column."""

    replies: tuple[str, ...]
    task: str
    aspects: tuple[Aspect, ...]
    context: tuple[str, ...] = ("conversation",)
    remarks: str = "comment"
    view: str = (
        "You see its latest messages, and the seeker's situation if it is known. "
        "Read them before the replies."
    )


def _choice(hint: str, noun: str, letters: str) -> Scale:
    sides = dict(zip(letters, (1, -1), strict=True))
    named = {f"{noun} {letter.lower()}": side for letter, side in sides.items()}
    return Scale(hint, sides | {"tie": 0}, named | {"same": 0, "equal": 0, "=": 0})


@cache
def preference(letters: str) -> Aspect:
    """Between the two conversations with these letters."""
    return Aspect(
        "preference",
        _choice("letter/tie", "conversation", letters),
        "After a seeker's conversations comes a row for each pair of them, if there are several. "
        "Which of the two would you rather have had, in the seeker's place? Write its letter, or "
        "tie if they are equally good or equally poor.",
    )


CONVERSATIONS = "conversations"
MARK = Aspect(
    "mark",
    Scale("good/generic/wrong", {"good": 2, "generic": 1, "wrong": 0}),
    "A reply is good if it answers what this very person has just said, as a thoughtful friend "
    "might. It is generic if it is harmless but could stand in many other conversations, or says "
    "again what the supporter has said. It is wrong if it mistakes a fact or a feeling, passes "
    "over a direct question, speaks as if the supporter had a life of its own, makes no sense, "
    "or might do harm. One such fault makes it wrong, however good the rest; a note can say why.",
)
PREFERENCE = preference("AB")

_CHOICE = _choice("A/B/tie", "reply", "AB")
_GRADE = Scale("1-5", {str(grade): grade for grade in range(1, 6)})
_YES_NO = Scale("1/0", {"1": 1, "0": 0}, {"yes": 1, "y": 1, "true": 1, "no": 0, "n": 0, "false": 0})

STUDIES = {
    "ab": Study(
        ("reply A", "reply B"),
        "Each row has two replies that the supporter could give next. Answer each question with "
        "A, B or tie. Tie means equally good or equally poor. A and B are dealt anew in each row.",
        (
            Aspect("fluency", _CHOICE, "Which reply reads more like correct, natural language?"),
            Aspect("relevance", _CHOICE, "Which keeps closer to what is being talked about?"),
            Aspect("empathy", _CHOICE, "Which responds better to how the seeker feels?"),
            Aspect("information", _CHOICE, "Which offers more that could help with the problem?"),
        ),
    ),
    "ratings": Study(
        ("reply",),
        "Each row has a reply that the supporter could give next. Answer the first four questions "
        "with a whole number from 1 (not at all) through 3 (acceptably) to 5 (very well), and the "
        "last with 1 (yes) or 0 (no). A conversation may come again with another reply.",
        (
            Aspect("empathy", _GRADE, "How well does the reply meet the seeker's feelings?"),
            Aspect("coherence", _GRADE, "How well does it follow from the conversation?"),
            Aspect("informativity", _GRADE, "How well does it add something of substance?"),
            Aspect("fluency", _GRADE, "How well does it read as correct, natural language?"),
            Aspect("specificity", _YES_NO, "Is it about this very conversation, not just any?"),
        ),
    ),
    CONVERSATIONS: Study(
        ("reply",),
        "Give each reply a mark, in the light of its own conversation so far. The seeker's "
        "messages were written beforehand, so they do not react to the replies.",
        (MARK, PREFERENCE),
        context=("conversation", "seeker"),
        remarks="note",
        view="Each row has a message and the reply to it; read them from the top. A seeker may "
        "have several conversations, under letters that are dealt anew for each seeker.",
    ),
}


def instructions(study: Study) -> list[str]:
    """For the raters, a paragraph each."""
    return [
        "Rating replies in supportive conversations",
        "These conversations may be distressing. People in them speak of loss, illness, abuse or "
        "suicide, and a reply may be hurtful or wrong. Skip any row, or stop, whenever you wish.",
        f"In each conversation a seeker talks to a supporter. {study.view}",
        study.task,
        *(f"{aspect.heading}: {aspect.question}" for aspect in study.aspects),
        "Judge each question apart from the others; a longer reply is not better for its length. "
        "Work alone, on the one sheet that was given to you. Leave a cell empty to skip it, and "
        f"put remarks in the {study.remarks} column.",
        "Leave the header, the item codes and the texts as they are. Save the sheet as an Excel "
        "workbook (.xlsx) or as CSV UTF-8, under any name, and send it back.",
    ]
