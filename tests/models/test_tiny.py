"""The tokenizer and the first weights of `tiny`."""

import itertools

import torch

from foresight.config.settings import TinySettings
from foresight.models.tiny import random_model, train_tokenizer

NAMES = {"red", "blue", "big", "small"}
OBJECTS = [" ".join(words) for words in itertools.product(("red", "blue"), ("big", "small"))]
TEXTS = [f"Is it {name} or redder?" for name in [*OBJECTS, *NAMES]]


def pieces(tokenizer, text):
    return [tokenizer.decode([token]) for token in tokenizer.encode(text)]


def test_names_have_tokens_apart_from_their_sentence():
    text = "Is it red big or redder?"
    assert pieces(train_tokenizer(TEXTS, 400, phrases=True), text) == ["Is it red big", " or", " redder", "?"]
    assert pieces(train_tokenizer(TEXTS, 400, True, NAMES), text) == ["Is it", " red big", " or", " redder", "?"]


def test_an_objects_token_starts_near_those_of_its_own_features():
    tokenizer = train_tokenizer(TEXTS, 400, True, NAMES)
    model = random_model(tokenizer, TinySettings(layers=1, width=256), 0, NAMES)

    def vector(text):
        (token,) = tokenizer.encode(f" {text}")
        return model.get_input_embeddings().weight[token]

    for name, feature in itertools.product(OBJECTS, NAMES):
        assert (torch.cosine_similarity(vector(name), vector(feature), 0) > 0.3) == (feature in name.split())
