"""The two papers' human studies: what raters are asked, and how they may write an answer."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field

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
    """`replies` are the headings of the replies in a row."""

    replies: tuple[str, ...]
    task: str
    aspects: tuple[Aspect, ...]


_CHOICE = Scale(
    "A/B/tie",
    {"A": 1, "B": -1, "tie": 0},
    {"reply a": 1, "reply b": -1, "same": 0, "equal": 0, "=": 0},
)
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
}


def instructions(study: Study) -> list[str]:
    """For the raters, a paragraph each."""
    return [
        "Rating replies in supportive conversations",
        "These conversations may be distressing. People in them speak of loss, illness, abuse or "
        "suicide, and a reply may be hurtful or wrong. Skip any row, or stop, whenever you wish.",
        "In each conversation a seeker talks to a supporter. You see its latest messages, and "
        "the seeker's situation if it is known. Read them before the replies.",
        study.task,
        *(f"{aspect.heading}: {aspect.question}" for aspect in study.aspects),
        "Judge each question apart from the others; a longer reply is not better for its length. "
        "Work alone, on the one sheet that was given to you. Leave a cell empty to skip it, and "
        "put remarks in the comment column.",
        "Leave the header, the item codes and the texts as they are. Save the sheet as an Excel "
        "workbook (.xlsx) or as CSV UTF-8, under any name, and send it back.",
    ]
