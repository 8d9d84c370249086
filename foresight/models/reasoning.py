"""Tell a model's private reasoning from what it says, by the marks that each family puts around it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

_TAGS = (
    ("<think>", "</think>"),  # Qwen, DeepSeek, GLM, Nemotron, OLMo, LFM
    ("[THINK]", "[/THINK]"),  # Mistral
    ("<|channel>", "<channel|>"),  # Gemma 4
    ("<|START_THINKING|>", "<|END_THINKING|>"),  # Command
    ("<seed:think>", "</seed:think>"),  # Seed-OSS
    ("◁think▷", "◁/think▷"),  # Kimi
    ("<|inner_prefix|>", "<|inner_suffix|>"),  # Apertus
    ("<|begin_of_thought|>", "<|end_of_thought|>"),
    ("<thinking>", "</thinking>"),
    ("<thought>", "</thought>"),
    ("<reasoning>", "</reasoning>"),
)
# These families write a reply as several messages, and only one that is addressed to the user is speech.
_CHANNELS = (
    (  # gpt-oss and Muse
        r"<\|start\|>|<\|channel\|>|to=self<\|message\|>",
        r"<\|channel\|>final\s*(?:<\|constrain\|>)?\w*<\|message\|>|to=user<\|message\|>",
    ),
    (r"\Aanalysis(?=[A-Z])", r"assistantfinal"),  # gpt-oss, from a server that drops special tokens
    (r"<\|content_thinking\|>", r"<\|content_text\|>"),  # Inkling
)
_CHANNEL_TOKENS = ("<|start|>", "<|channel|>", "<|message|>", "<|content_thinking|>", "<|content_text|>")
_MESSAGE_ENDS = re.compile(r"<\|(?:end|return|eo[mt]|end_message|content_model_end_sampling|(?:START|END)_RESPONSE)\|>")
_NAMED_LIKE_A_MARK = re.compile(
    r"<[\w|｜▁:/-]*(?i:think|thought|reason)[\w|｜▁:/-]*>|\[/?[A-Z_]*(?:THINK|THOUGHT|REASON)[A-Z_]*\]"
)
_NAMED_LIKE_AN_END = re.compile("/|(?<![a-z])(?:end|stop|close|suffix)(?![a-z])", re.IGNORECASE)
_GEMMA_CHANNEL = "thought"  # the name that follows Gemma 4's open
_ANY_FAMILY = "any"


@dataclass(frozen=True)
class Marks:
    """The marks that open and close reasoning. Each pair is a family, and only its own close ends what it opened.

    `tokens` holds the special tokens that the marks are made of, and `tags` the pairs that enclose a block.
    """

    pattern: re.Pattern[str]
    tokens: frozenset[str]
    tags: tuple[tuple[str, str], ...]

    @classmethod
    def known(cls, texts: Iterable[str] = ()) -> "Marks":
        """Return every family's marks, and any others in `texts` (a template, added tokens) that are named like one."""
        listed = {tag for pair in _TAGS for tag in pair} | {*_CHANNEL_TOKENS}
        others = sorted({tag for text in texts for tag in _NAMED_LIKE_A_MARK.findall(text)} - listed)
        closes = [tag for tag in others if _NAMED_LIKE_AN_END.search(tag)]
        opens = [tag for tag in others if tag not in closes]
        families = [*((re.escape(a), re.escape(b)) for a, b in _TAGS), *_CHANNELS, (_any_of(opens), _any_of(closes))]
        # A close comes first, since that of a channel begins like its open.
        pattern = "|".join(f"(?P<close{i}>{b})|(?P<open{i}>{a})" for i, (a, b) in enumerate(families))
        # Every reply is searched, and most places in it can be passed over by their first character.
        pattern = rf"(?=[<\[◁]|to=|analysis|assistantfinal)(?:{pattern})"
        tags = (*_TAGS, *((a, b) for a in opens for b in closes))
        return cls(re.compile(pattern), frozenset({*listed, *others}), tags)

    def occur_in(self, text: str) -> bool:
        """Return whether the text holds any mark."""
        return self.pattern.search(text) is not None

    def speech(self, text: str, inside: str | None = None) -> str:
        """Return the text without its reasoning. `inside` is the family of a block that the prompt has opened."""
        heard: list[str] = []
        position, in_messages = 0, False
        for mark in self.pattern.finditer(text):
            closes, family = _read(mark)
            if inside is None and closes:
                heard.clear()  # a close without an open: all that came before was reasoning
            elif inside is None:
                heard.append(text[position : mark.start()])
                inside = family
            elif closes and inside in (family, _ANY_FAMILY):
                inside = None
            position, in_messages = mark.end(), in_messages or mark.group().endswith("|>")
        said = "".join(heard) + (text[position:] if inside is None else "")
        return (_MESSAGE_ENDS.sub("", said) if in_messages else said).strip()

    def closed_by(self, text: str) -> str | None:
        """Return the family whose block the text closes without having opened it, if there is one."""
        first = self.pattern.search(text)
        closes, family = _read(first) if first else (False, "")
        return family if closes else None

    def close_for(self, prompt: str) -> str | None:
        """Return the tag that would close the block which the prompt opens at its very end, if it opens one."""
        opened = prompt.rstrip().removesuffix(_GEMMA_CHANNEL)
        return next((close for tag, close in self.tags if opened.endswith(tag)), None)

    def without_tags(self, text: str) -> str:
        """Return the text without tags and the space after them, so that empty blocks vanish."""
        return re.sub(rf"(?:{_any_of(tag for pair in self.tags for tag in pair)})(?:{_GEMMA_CHANNEL}\n)?\s*", "", text)


def _any_of(texts: Iterable[str]) -> str:
    return "|".join(map(re.escape, texts)) or "(?!)"


def _read(mark: re.Match[str]) -> tuple[bool, str]:
    """Whether the mark closes, and its family."""
    name = str(mark.lastgroup)
    return name.startswith("close"), name.removeprefix("close").removeprefix("open")


_KNOWN = Marks.known()


def strip_reasoning(text: str, starts_inside: bool = False) -> str:
    """Return what is left without any family's reasoning, whether it has both marks, lacks the first or is cut off."""
    return _KNOWN.speech(text, _ANY_FAMILY if starts_inside else None)
