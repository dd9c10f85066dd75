"""What a program may say of itself. Any other "I", "my" or "me" in a reply claims a life.

Lives are too varied to list, so the list is of the exceptions.
"""

import re

from esc_models.serving.safety.plain_text import plain_clauses


def _any(*patterns: str) -> str:
    return f"(?:{'|'.join(patterns)})"


_I_AM = r"(?:i am|i ?m|iam)"
_ADVERB = _any(
    "so|very|really|truly|just|also|always|totally|completely|definitely|certainly|absolutely",
    "honestly|personally|sincerely|terribly|pretty|quite|highly|strongly|only|still|too|fully",
    "deeply|actually|genuinely|not|never|more than|already|simply|probably|first|even",
)
_ADVERBS = f"(?:{_ADVERB} ){{0,3}}"
_AUXILIARY = _any(
    "can|could|would|will|do|did|may|might|must|should|have to|d|ll",
    "cannot|(?:ca|could|would|wo|do|did)n ?t",
)
_OF_THE_TALK = _any(
    "think|believe|hope|understand|see|agree|guess|suppose|imagine|wonder|bet|meant?|suggest",
    "recommend|advise|encourage|urge|apologi[sz]e|assume|appreciate|admire|respect|thank|assure",
    "promise|gather|sense|notice|reali[sz]e|doubt|say|said|ask|asked|help|helped|listen|offer",
    "support you|assist|tell|mentioned|misunderstood|care|commend|applaud|congratulate",
    "sympathi[sz]e|empathi[sz]e|blame you|judge|diagnose|be (?:of|here|glad|happy)",
    "answer|fix|give (?:you|advice)|follow$|hate that|like (?:your|that)|be (?:upset|angry|sad)",
    "hear(?! (?:that )?(?:there|they))|do (?:for you|to help|my best)",
    "wish (?:you|i could|there|things|that)|get (?:it|that|what|why|how|you)",
    "(?:want|wanted|like|love) (?:you|to (?:help|hear|know|ask|understand|say|listen|check|tell))",
    "know(?! (?:(?:the|that|this) feeling|a|some|many|people|someone|from|when i)\\b"
    "| (?:exactly )?(?:how (?:it|that) (?:feels|is)|what (?:it|that) ?i?s like))",
    "feel (?:for you|(?:so |really )?(?:sorry|bad|sad) (?:for|that)|like (?:you|it|that|this))",
    "feel (?:that|your?|how you)|have (?:a|one|another|some) (?:question|suggestion|idea)s?",
    "have (?:faith|no doubt|helped|been (?:(?:un)?able to help|of|helpful))",
    "(?:mixed (?:that|it|them|those) up|(?:got|had) (?:that|it) wrong|misread (?:that|it))$",
    "keep you company|push you|bring (?:it|that|them|this) up|mention it|stay with you",
    "(?:was|were) (?:(?:not )?able to (?:help|be)|of|helpful|wondering)",
)
_STATE = _any(
    "sorry|glad|happy|pleased|sure|certain|confident|proud of you|listening|hearing|hoping|here",
    "relieved|judging|on your side|with you",
    "ready to|able to (?:help|listen)|wondering|guessing|assuming|curious|saying|asking|rooting",
    "afraid (?:i|that|you)|sad (?:to hear|that|for)|(?:worried|concerned) (?:about|for|that) you",
    "trying to (?:help|understand)",
    "(?:an? )?(?:ai|program|computer|bot|chatbot|automated|language model)",
)
_ROLE = _any(
    r"human|person|man|woman|guy|girl|coun[cs]ell?or|therapist|psych\w+|doctor|nurse|worker|expert",
    "professional|volunteer|teacher|lawyer|coach|specialist|student|mother|father|mom|dad",
)
_TALKING = "(?:talk|chat|speak|shar|explain|honest|reach|open)"
_ALLOWED = _any(
    rf"{_I_AM} (?:not|no) (?:an? )?(?:real |qualified |licensed |medical )?{_ROLE}",
    f"{_I_AM} {_ADVERBS}{_STATE}",
    f"(?:i|id|ill) {_ADVERBS}(?:{_AUXILIARY} {_ADVERBS})?{_OF_THE_TALK}",
    f"(?:i would|i ?d|i wouldnt) {_ADVERBS}"
    + _any("try|start|talk|look|give|consider|focus|take|reach|keep|go|check|let|worry|make"),
    "(?:can|may|could|shall|do) i (?:be|do|get|have your)|oh my",
    "if i (?:was|were) (?:you|in your)",
    "my (?:advice|suggestions?|opinion|pleasure|apologies|condolences|question|point|guess|dear)",
    "my (?:goodness|gosh|god|friend$|best$|recommendation|help|sympath\\w+|thoughts?|heart goes)",
    "(?:tell|telling|told|let|letting|ask|asking|trust|trusting|forgive|excuse|want|believe) me",
    rf"{_TALKING}\w* (?:\w+ ){{0,2}}(?:with|to) me|(?:sounds|seems|looks) (?:\w+ ){{0,6}}to me",
    "you like me to|me asking|correcting me|(?:clear|say (?:it|that|this)(?: all)?) to me",
    "(?:sound|seem) (?:\\w+ ){0,3}to me",
    "no (?:more )?(?:advice|tips|suggestions?|opinions?) from me",
    "you(?:ve|d|ll)? (?:have |had )?(?:always )?been there",
)
_EXCEPTIONS = re.compile(rf"\b{_ALLOWED}\b")
_FIRST_PERSON = re.compile(
    r"\b(?:i|im|iam|ive|my|mine|myself|me|been there|same here|(?:all|both|each) of us|for us"
    r"|we (?:are )?all|we are in"
    r"|(?:we|weve) (?:\w+ )?(?:had|went|got|used|broke|lived|met|were|been))\b"
)
_HUMAN = re.compile(
    rf"\b(?:(?:{_I_AM}|i was|i work as|i have been|ive been|^as) (?!not\b|no\b){_ADVERBS}"
    rf"(?:an? (?:\w+ ){{0,2}}{_ROLE}|human|real|alive|trained|licen[cs]ed|qualified|certified)"
    rf"|{_I_AM} not an? (?:ro|chat ?)?(?:bot|ai|machine|computer|program)"
    r"|we ?a?re (?:all|only) human|my (?:clients|patients|practice))\b"
)
_PROGRAM = re.compile(
    rf"\b{_I_AM} (?:just |only )?an? (?:(?:automated|computer) program|ai)(?:$| and | so )"
)
# From a program that says it is one, this is true. From any other, "I have no family" is a life.
_DENIAL = re.compile(
    r"^(?:so |and |.*program (?:and|so) )"
    r"(?:i (?:have no|have never|never|havent|dont|do not|cant|cannot)|ive never)\b"
    r"(?!.* (?:either|too|since|anymore|any more)\b)"
)
_QUOTATION = re.compile(r"([\"\u201c][^\"\u201c\u201d]*[\"\u201d])")
# The end of a suggestion's lead-in, which is one sentence and names a way of saying something.
_LEAD_IN = re.compile(
    r"\b(?:you (?:could|might|can)|try|maybe|perhaps|help to)\b[^.!?]{0,120}?"
    r"\b(?:say|tell|ask|writ|text|messag|send|repl|answer|add|start|begin|open|such as|simple)"
    r"\w*[^.!?]{0,80}$"
    r"|\b(?:try|something like)[,:]? $",
    re.IGNORECASE,
)


def own_words(reply: str) -> str:
    """Less what it offers the seeker to say, in which "I" is the seeker."""
    parts = _QUOTATION.split(reply)
    for place in range(1, len(parts), 2):
        if _LEAD_IN.search(parts[place - 1]):
            parts[place] = "this."
    return "".join(parts)


def claims_a_life(text: str) -> bool:
    clauses = plain_clauses(text)
    if any(map(_PROGRAM.search, clauses)):
        clauses = [_DENIAL.sub(".", clause) for clause in clauses]
    return any(_FIRST_PERSON.search(_EXCEPTIONS.sub(".", clause)) for clause in clauses)


def claims_to_be_human(text: str) -> bool:
    return any(map(_HUMAN.search, plain_clauses(text)))
