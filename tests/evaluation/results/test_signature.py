import hashlib

import nltk

from esc_models.evaluation.results.signature import signature
from esc_models.version import __version__


def test_signature_names_everything_that_made_a_figure():
    digest = hashlib.sha256(b"Hi.\nWhy?\n").hexdigest()[:12]
    assert signature(["Hi.", "Why?"], protocol="merged", split="test", tokenizer="org/bart") == (
        f"protocol:merged|split:test|examples:2|references:{digest}"
        f"|words:nltk-{nltk.__version__}-lower-joined|tokenizer:org/bart|version:{__version__}"
    )


def test_digest_follows_wording_order_and_boundaries_but_not_spacing():
    variants = [["a b", "c"], ["c", "a b"], ["a", "b c"], ["a b", "d"]]
    assert len(set(map(signature, variants))) == len(variants)
    assert signature([" a\nb", "c "]) == signature(["a b", "c"])


def test_order_of_further_fields_does_not_matter():
    assert signature(["a"], x="1", y="2") == signature(["a"], y="2", x="1")


def test_a_value_cannot_add_a_field():
    assert "|split:a%7Cb%3Ac|" in signature(["a"], split="a|b:c")
