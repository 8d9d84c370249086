"""Small tokenizers for any chat template, of the kinds that real models have."""

import functools
import re

from tokenizers import AddedToken, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers
from transformers import PreTrainedTokenizerFast

from foresight.config.settings import ChatSettings
from foresight.episode import Turn
from foresight.models.chat import Chat
from foresight.models.chat_check import check_chat
from foresight.training.data.encode import seat_spans

TEXTS = ["The rules.", "It is red.", "Listener: more", "It is big.", "Listener: again", "It is hot."]
# What real tokenizers of these templates have as single tokens.
_CONTROL = re.compile(
    r"<\|[\w:]+\|?>|<\w+\|>|<｜[\w▁]+｜>|\[/?[A-Z_]{4,}\]|</?(?:think|assistant)>|<(?:start|end)_of_\w+>"
)


@functools.cache
def _trained(kind):
    tokenizer = Tokenizer(models.BPE())
    if kind == "bytes":
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        tokenizer.decoder, alphabet = decoders.ByteLevel(), pre_tokenizers.ByteLevel.alphabet()
    else:
        tokenizer.pre_tokenizer, alphabet = pre_tokenizers.Metaspace(), [*map(chr, range(33, 127)), "\n"]
    trainer = trainers.BpeTrainer(vocab_size=400, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(TEXTS, trainer)
    if kind != "bytes":
        tokenizer.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.Fuse(), decoders.Strip(" ", 1, 0)])
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    if kind.startswith("legacy"):
        tokenizer.pre_tokenizer = None
        tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    return tokenizer.to_str()


def tokenizer_for(template, kind="bytes", extra=()):
    """`kind` is `bytes`, or one of SentencePiece's: a space before the `first` text alone, or before each text
    between special tokens (`legacy`), whose tokens may swallow the space after them (`legacy-rstrip`, as in Phi-3)."""
    tokenizer = Tokenizer.from_str(_trained(kind))
    controls = dict.fromkeys(["<s>", "</s>", *_CONTROL.findall(template), *extra])
    rstrip = kind == "legacy-rstrip"
    tokenizer.add_special_tokens([AddedToken(token, normalized=False, rstrip=rstrip) for token in controls])
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>", chat_template=template
    )


def open_chat(tokenizer, **settings):
    chat = Chat(tokenizer, ChatSettings(context=10**5, **settings), 10**5, [])
    check_chat(chat)
    return chat


def messages_of(texts):
    return [{"role": ("user", "assistant")[i % 2], "content": text} for i, text in enumerate(texts)]


def last_span(chat, texts=TEXTS):
    """What SFT reads and trains in the last turn."""
    turns = [Turn(role="a", round=1, observation=o, text=t) for o, t in zip(texts[::2], texts[1::2], strict=True)]
    return seat_spans(turns, chat, as_sampled=False)[-1]
