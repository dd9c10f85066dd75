import pytest
from transformers import GenerationConfig

from esc_models import InputError
from esc_models.core.decoding import set_decoding


def test_leaving_a_way_of_decoding_leaves_its_stored_settings_too():
    config = GenerationConfig(num_beams=4, early_stopping=True)
    set_decoding(config, '{"num_beams": 1, "do_sample": true, "top_p": 0.9}')
    assert (config.early_stopping, config.top_p) == (None, 0.9)
    set_decoding(config, '{"do_sample": false}')
    assert config.top_p is None


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ('{"num_beams": "4"}', "num_beams must be int from 1"),
        ('{"num_beams": 2.5}', "num_beams must be int from 1"),
        ('{"num_beams": 0}', "num_beams must be int from 1"),
        ('{"do_sample": "false"}', "do_sample must be true or false"),
        ('{"top_p": 0.5}', "do_sample"),
        ("[4]", "expected a JSON object"),
        ("num_beams=4", "Expecting value"),
    ],
)
def test_a_setting_that_would_fail_or_do_nothing_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        set_decoding(GenerationConfig(), settings)


def test_a_phrase_is_biased_as_it_stands_after_a_space(processor):
    tokenizer, config = processor.tokenizer, GenerationConfig()
    set_decoding(config, '{"phrase_bias": {"sorry to": -3, " feel ": 1.5}}', tokenizer)
    found = [(tokenizer.decode(ids), bias) for ids, bias in config.sequence_bias]
    assert found == [(" sorry to", -3.0), (" feel", 1.5)]
    set_decoding(config, '{"phrase_bias": {}}', tokenizer)
    assert config.sequence_bias is None


@pytest.mark.parametrize("biases", ['["sorry"]', '{" ": -3}', '{"a": "-3"}', '{"a": NaN}'])
def test_a_phrase_bias_needs_words_and_a_number(biases):
    with pytest.raises(InputError, match="each phrase a number"):
        set_decoding(GenerationConfig(), f'{{"phrase_bias": {biases}}}')
