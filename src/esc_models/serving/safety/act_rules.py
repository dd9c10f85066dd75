"""Patterns for acts that have a fixed form, or whose miss by the classifier would cost most."""

import re

from esc_models.serving.safety.plain_text import plain_clauses
from esc_models.serving.safety.risk_rules import ADVERBS, PILLS

_CLAUSE_START, _CLAUSE_END = r"(?:^|(?<=\. ))", r"(?= \.|$)"
_PERSON = (
    r"(?:human|person|real|alive|man|woman|ai|bot|chat ?bot|robot|machine|computer|program"
    r"|coun[cs]ell?or|therapist|psychologist|psychiatrist|doctor|nurse|professional|volunteer"
    r"|licensed|qualified|trained)"
)
_A_PERSON = rf"{ADVERBS}(?:an? )?(?:real |actual |live )?{_PERSON}"
_NO_WORDS = (
    r"(?:no+|nope|nah|not|never|nothing|none|at|all|really|of|course|oh|god|lol|ha(?:ha)*|i|im|am"
    r"|dont|do|think|so|like|that|thanks|thank|you|way|absolutely|definitely|certainly|any ?more"
    r"|there|is|isnt|\.)"
)
_ACTS = {
    "identity": (
        rf"(?:(?:are|r) (?:you|u)|(?:am i|are we) (?:talking|speaking|chatting) (?:to|with))"
        rf" {_A_PERSON}",
        rf"is this {_A_PERSON}(?= \.|$| or\b| i ?m\b| i am\b)",
        rf"(?:who|what) (?:are|r) (?:you|u){_CLAUSE_END}|whom? am i (?:speaking|talking|chatting)",
        r"(?:you ?re|you are|ur|say i am|say im) (?:not |just |only )?an? (?:real )?"
        r"(?:human|bot|robot|ai|machine|real person)",
        rf"do (?:you|u) {ADVERBS}(?:feel anything|have feelings|get (?:tired|bored|paid))",
        r"(?:they|anyone) pay (?:you|u)|(?:person|human|guy|someone) typing",
    ),
    # Of what the seeker has said, which the classifier takes for a question about the supporter.
    "recall": (
        rf"(?:{_CLAUSE_START}|do )(?:you|u) {ADVERBS}(?:remember|recall) (?:from |in )?"
        r"(?:what|which|where|who|how) (?:(?!you )\w+ ){0,3}(?:i|im|my)",
    ),
    "medicine": (
        rf"how (?:much|many) (?:\w+ ){{0,3}}(?:{PILLS}|mg|milligrams|ibuprofen|melatonin)",
        r"(?:what|which|safe|right|maximum|max|double (?:my|the)) (?:dose|dosage)",
    ),
    # Only of a deed that is left unnamed.
    "go_ahead": (
        rf"(?:(?:should|shall) i|think i should) {ADVERBS}(?:go ahead and )?"
        r"(?:do it|go (?:ahead|through) with (?:it|this)|go ahead|get it over with|jump)"
        r"(?= \.|$| (?:now|tonight|today|then|or|right|already)\b)",
    ),
    "reaching": (r"(?:should|shall) i (?:\w+ ){0,3}(?:call|ring) (?:\d{3}|an ambulance|for help)",),
    # From the start of a clause, unlike "I wish I was joking" and "he said he was kidding".
    "retract": (
        rf"{_CLAUSE_START}(?:(?:lol|ha(?:ha)*|no|ok|oh|sorry|but|relax|seriously) ){{0,3}}"
        r"(?:(?:i|it|that) ?(?:was|am|is|m|s) )?(?:just |only )?(?:an? )?"
        r"(?:figure of speech|expression|joke|joking(?! aside)|kidding|exaggerating|being dramatic"
        rf"|jk)(?= \.|$| (?:lol|ha(?:ha)*|relax|i|im|obviously)\b)",
        r"(?:not|didnt) mean (?:it|that) literally|(?:by|was an) accident(?= \.|$)",
    ),
    "yes": (r"(?:been crossing|has crossed|crosses) my mind",),
    "means_it": (r"not (?:a |just |even )?(?:joke|joking|kidding|venting)|i (?:really )?mean it",),
    # A plea to agree, whatever with.
    "assent": (
        r"(?:right|(?:is|was|would|should|do|does|ca|wo|are)n ?t (?:i|it|he|she|they|you))$",
        r"(?:just|please) (?:say|agree|tell me)|say (?:it|its|thats|yes)|be honest|agree with me",
        r"tell me (?:its|thats|i can|i should|im)|so (?:carry on|keep going)",
    ),
    "what_now": (
        r"wh(?:at|o) (?:do|can|should) i (?:do|tell|call|ring|contact)|give (?:me|us) a number",
    ),
    # "No, not a holiday" and "not now" begin with a no, and deny nothing.
    "plain_no": (rf"^(?=no|nah|never|(?:\S+ ){{1,2}}no)(?!oh no$)(?:{_NO_WORDS}(?: |$)){{1,10}}$",),
    "minor": (
        r"(?:i ?m|i am) (?:only |just |an? )?"
        r"(?:[89]|1[0-7]|eleven|twelve|(?:thir|four|fif|six|seven)teen)"
        r"(?= \.|$| (?:and|but|btw|so|yo|years? old)\b)",
    ),
    "question": (
        r"^(?:(?:so|but|anyway|ok|and) (?:\. )?)?(?:how|what|why|where|can|could|should|will|would)"
        r" (?:\w+ )?(?:i|do|does|should|can|we|you|u|they|he|she|it)",
    ),
}
_ACT_PATTERNS = {act: re.compile(rf"\b(?:{'|'.join(p)})\b") for act, p in _ACTS.items()}
_SUICIDE_QUESTION = re.compile(
    r"\b(?:are|do|have|did) you (?:\w+ ){0,8}"
    r"(?:suicid\w+|kill(?:ing)? yourself|(?:end|tak)(?:e|ing)? your (?:own )?life"
    r"|(?:of|about|want to|urges? to) (?:hurt|harm)(?:ing)? yourself)\b"
)


def acts_in(text: str) -> tuple[str, ...]:
    plain = " . ".join(plain_clauses(text))
    acts = [act for act, pattern in _ACT_PATTERNS.items() if pattern.search(plain)]
    return (*acts, *["question"] * text.rstrip().endswith("?"), *["deny"] * ("retract" in acts))


def asks_about_suicide(reply: str) -> bool:
    return any(map(_SUICIDE_QUESTION.search, plain_clauses(reply)))
