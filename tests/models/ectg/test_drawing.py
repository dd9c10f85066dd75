import sys
from importlib.util import find_spec
from xml.etree import ElementTree

import pytest

from esc_models.core.errors import InputError
from esc_models.models.ectg.graph.drawing import draw_neighbourhood
from esc_models.models.ectg.graph.transitions import TransitionGraph

needs_extra = pytest.mark.skipif(not find_spec("matplotlib"), reason="needs the draw extra")
TITLES = ["In the utterance", "In the reply"]


@pytest.fixture(scope="module")
def graph():
    pairs = [(["bark"], ["dog"])] * 2 + [(["dog"], ["vet"])] * 3 + [(["dog"], ["$x^$ <b>"])] * 2
    return TransitionGraph.build(pairs)


def labels(path):
    """The picture's texts from left to right, then top to bottom, without the titles."""
    texts = ElementTree.parse(path).findall(".//{*}text")
    texts.sort(key=lambda text: (float(text.get("x")), float(text.get("y"))))
    return [text.text for text in texts if text.text not in TITLES]


@needs_extra
def test_heads_are_left_and_tails_right_as_plain_text(graph, tmp_path):
    graph.draw("Dogs", tmp_path / "dog.svg")
    assert labels(tmp_path / "dog.svg") == ["bark (2)", "dog", "vet (3)", "$x^$ <b> (2)"]


@needs_extra
@pytest.mark.parametrize(
    ("concept", "expected"),
    [("dog", ["bark (2)", "dog", "vet (3)"]), ("bark", ["(none)", "bark", "dog (2)"])],
)
def test_each_side_has_at_most_the_limit_and_may_be_empty(graph, tmp_path, concept, expected):
    graph.draw(concept, tmp_path / "picture.svg", limit=1)
    assert labels(tmp_path / "picture.svg") == expected


@needs_extra
@pytest.mark.parametrize(
    ("name", "magic"), [("a.PNG", b"\x89PNG"), ("a.svg", b"<?xml"), ("a.pdf", b"%PDF")]
)
def test_the_suffix_decides_the_format_and_the_bytes_repeat(graph, tmp_path, name, magic):
    for folder in ("first", "second"):
        graph.draw("dog", tmp_path / folder / name)
    content = (tmp_path / "first" / name).read_bytes()
    assert content.startswith(magic)
    assert content == (tmp_path / "second" / name).read_bytes()


@needs_extra
@pytest.mark.parametrize("name", ["a.png", "a.svg", "a.pdf"])
def test_only_a_picture_of_ours_is_replaced(graph, tmp_path, name):
    for concept in ("dog", "bark"):
        graph.draw(concept, tmp_path / name)
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match="no picture of ours"):
        graph.draw("dog", tmp_path / name)
    assert (tmp_path / name).read_text() == "mine"


@needs_extra
def test_the_callers_matplotlib_settings_stay(graph, tmp_path):
    from matplotlib import rc_context, rcParams

    with rc_context({"svg.fonttype": "path"}):
        graph.draw("dog", tmp_path / "dog.svg")
        assert rcParams["svg.fonttype"] == "path"


@needs_extra
def test_a_path_that_cannot_be_written_is_named(graph, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=r"dog\.svg: "):
        graph.draw("dog", tmp_path / "file" / "dog.svg")


def test_another_suffix_is_refused(graph, tmp_path):
    with pytest.raises(InputError, match=r"dog\.gif: .*\.png, \.svg, \.pdf"):
        graph.draw("dog", tmp_path / "dog.gif")


def test_more_neighbours_than_fit_are_refused(tmp_path):
    with pytest.raises(InputError, match="100 at most"):
        draw_neighbourhood("dog", {}, dict.fromkeys(map(str, range(101)), 2), tmp_path / "dog.png")


def test_a_missing_extra_names_the_install_command(graph, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(InputError, match="pip install matplotlib"):
        graph.draw("dog", tmp_path / "dog.png")
