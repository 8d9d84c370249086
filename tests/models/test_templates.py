"""Each chat template is followed to the token, and keeps reasoning private, or is refused with its cause."""

import re
from datetime import datetime
from unittest import mock

import pytest

from foresight.errors import UserError
from foresight.models.chat import View
from foresight.models.legal import ReplyConstraint
from foresight.runtime import notice_once
from tests.backbones import TRL_TEMPLATES, trl_template
from tests.models.templates import TEXTS, last_span, messages_of, open_chat, tokenizer_for

SECRET = "The word is kettle."
READ_PARTS = ("idefics", "llava", "smolvlm")
EMPTY_BLOCK = re.compile(r"(?:</?think>|<\|channel>thought|<channel\|>)\s*")
PROMPT = "{% if add_generation_prompt %}<|assistant|>\n{% endif %}"


def turns(before_content="", content="m.content"):
    """A template in the manner of Zephyr's, less the generation prompt."""
    return (
        "{% for m in messages %}{{ '<|user|>' if m.role == 'user' else '<|assistant|>' }}{{ '\n' }}"
        + before_content + "{{ " + content + " + eos_token + '\n' }}{% endfor %}"
    )  # fmt: skip


def ids_of(tokenizer, text):
    return tokenizer.encode(text, add_special_tokens=False)


def by_the_template(tokenizer, messages, thinking, **options):
    """On the day that prompts have always had."""
    with mock.patch("transformers.utils.chat_template_utils.datetime", **{"now.return_value": datetime(2024, 7, 26)}):
        return tokenizer.apply_chat_template(
            messages, tokenize=False, enable_thinking=thinking, thinking=thinking, **options
        )


@pytest.mark.parametrize("name", TRL_TEMPLATES)
@pytest.mark.slow
def test_every_template_that_trl_ships(name):
    tokenizer, messages = tokenizer_for(trl_template(name)), messages_of(TEXTS)
    if name.startswith(READ_PARTS):
        messages = [m | {"content": [{"type": "text", "text": m["content"]}]} for m in messages]
    for thinking in (False, True):
        chat = open_chat(tokenizer, thinking=thinking)
        span = last_span(chat)
        effort = {"reasoning_effort": "high"} if thinking and name.startswith("mistral_medium") else {}
        truth = by_the_template(tokenizer, messages, thinking, **effort)
        truth += "<|user|>" * name.startswith("glm")  # with which GLM ends its turn
        assert EMPTY_BLOCK.sub("", truth).startswith(EMPTY_BLOCK.sub("", tokenizer.decode(span.row)))
        assert chat.visible_text(span.reply) == TEXTS[-1]
        assert [token in chat.stop_ids for token in span.reply].index(True) == len(span.reply) - 1

        thoughts = dict.fromkeys(["reasoning_content", "reasoning", "thinking"], SECRET)
        reasoned = by_the_template(tokenizer, [messages[0], messages[1] | thoughts], thinking, **effort)
        prompt = tokenizer.decode(View(chat).show(TEXTS[0], 0)[1])
        if SECRET in reasoned and thinking:
            assert reasoned.startswith(prompt)
            reply = ids_of(tokenizer, reasoned.removeprefix(prompt))
            reply = reply[: next((n + 1 for n, token in enumerate(reply) if token in chat.stop_ids), None)]
            assert chat.visible_text(reply) == TEXTS[1]
            assert all(TEXTS[1].startswith(chat.visible_text(reply[:cut])) for cut in range(len(reply)))


@pytest.mark.parametrize("thinking", [False, True])
@pytest.mark.parametrize(
    ("name", "reasoning"),
    [
        ("gemma4", "<|channel>thought\n{}\n<channel|>"),
        ("mistral_medium_3_5", "[THINK]{}[/THINK]"),
        ("gptoss", "<|channel|>analysis<|message|>{}<|end|><|start|>assistant<|channel|>final<|message|>"),
    ],
)
def test_only_the_answer_is_heard_and_remembered(name, reasoning, thinking):
    chat = open_chat(tokenizer_for(trl_template(name)), thinking=thinking)
    reply = [*ids_of(chat.tokenizer, reasoning.format(SECRET) + "It boils."), chat.end_id]
    assert chat.stop_ids.isdisjoint(reply[:-1])
    assert chat.visible_text(reply) == "It boils."
    assert not any("kettle" in chat.visible_text(reply[:cut]) for cut in range(len(reply)))
    view = View(chat)
    view.show("The rules.", 8)
    view.record(reply, "It boils.")
    view.show("More.", 8)
    assert SECRET not in chat.decode(view.row)


@pytest.mark.parametrize("thinking", [False, True])
def test_gpt_oss_learns_its_own_rendering_with_a_fixed_date(thinking):
    chat = open_chat(tokenizer_for(trl_template("gptoss")), thinking=thinking)
    span = last_span(chat)
    assert span.row == ids_of(chat.tokenizer, by_the_template(chat.tokenizer, messages_of(TEXTS), thinking))
    assert "Current date: 2024-07-26" in chat.decode(span.row)
    # With thinking off, the prompt has opened the final channel already.
    assert chat.decode(span.reply) == "<|channel|>final<|message|>" * thinking + "It is hot.<|return|>"


@pytest.mark.parametrize("kind", ["first", "legacy", "legacy-rstrip"])
@pytest.mark.parametrize("name", ["phi3", "phi3_5", "mistral", "mistral_v3", "gemma", "zephyr", "colon"])
def test_on_sentencepiece_the_ids_are_those_of_the_whole_chat(name, kind):
    colon = (
        "{% for m in messages %}{{ m.role }}: {{ m.content + eos_token }}{% endfor %}"
        "{% if add_generation_prompt %}assistant: {% endif %}"
    )
    template = {"zephyr": turns() + PROMPT, "colon": colon}.get(name) or trl_template(name)
    for thinking in (False, True):
        chat = open_chat(tokenizer_for(template, kind), thinking=thinking)
        span, truth = last_span(chat), chat.tokenizer.apply_chat_template(messages_of(TEXTS), return_dict=False)
        assert span.row == truth[: len(span.row)]
        assert chat.decode(truth[len(span.row) :]).strip() in ("", "</s>")
        assert chat.visible_text(span.reply) == TEXTS[-1]
    view = View(chat)
    for seen, said in zip(TEXTS[:-2:2], TEXTS[1:-2:2], strict=True):
        view.show(seen, 0)
        view.record(chat.encode_reply("to be tidied"), "to be tidied")
        view.amend(said)
    assert view.show(TEXTS[-2], 0) == (True, span.row[: span.start])


@pytest.mark.parametrize(("name", "kind"), [("phi3", "legacy-rstrip"), ("mistral", "first"), ("inkling", "bytes")])
def test_a_legal_reply_has_the_ids_that_sft_teaches(name, kind):
    chat, pieces = open_chat(tokenizer_for(trl_template(name), kind)), ("It is", " red", "?")
    constraint, reply = ReplyConstraint(chat, lambda said: pieces[len(said) : len(said) + 1]), []
    while chat.end_id not in reply:
        (token,) = constraint.allowed
        constraint.take(token)
        reply.append(token)
    assert reply == chat.encode_reply("It is red?")


@pytest.mark.parametrize("name", ["deepseekv3_v5", "deepseekv4_1_flash", "gemma4", "glm5", "mistral_medium_3_5"])
def test_thinking_reaches_each_familys_switch(name):
    tokenizer = tokenizer_for(trl_template(name))
    off, on = (View(open_chat(tokenizer, thinking=thinking)).show("Hello.", 0)[1] for thinking in (False, True))
    assert off != on


def test_thinking_that_changes_nothing_is_pointed_out(caplog):
    notice_once.cache_clear()
    open_chat(tokenizer_for(trl_template("qwen3")), thinking=True)
    assert not caplog.text
    open_chat(tokenizer_for(trl_template("llama3")), thinking=True)
    assert "chat.thinking=true changes nothing" in caplog.text


@pytest.mark.parametrize("thinking", [False, True])
def test_a_template_without_a_generation_prompt_still_gets_the_header(thinking):
    chat = open_chat(tokenizer_for(turns()), thinking=thinking)
    span = last_span(chat)
    assert chat.decode(span.row[: span.start]).endswith("again</s>\n<|assistant|>\n")
    assert chat.decode(span.reply) == "It is hot.</s>"


def test_marks_that_no_list_has_are_known_by_their_names():
    tokenizer = tokenizer_for(turns() + PROMPT, extra=["<|thought_begin|>", "<|thought_end|>"])
    chat = open_chat(tokenizer, thinking=True)
    assert chat.visible_text(ids_of(tokenizer, f"<|thought_begin|>{SECRET}<|thought_end|>Hello.")) == "Hello."
    assert chat.visible_text(ids_of(tokenizer, f"<|thought_begin|>{SECRET}")) == ""


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("{{ raise_exception('Give a system message.') }}", "Give a system message"),
        ("{% for m in messages %}", "fails on a chat"),
        ("{{ messages[0].content + 1 }}", "fails on a chat"),
        ("{{ messages[-1].content }}</s>", "each message once"),
        ("{% for m in messages %}### {{ m.content }}{% endfor %}", "does not end a reply with a special token"),
        (turns("Turn {{ loop.index }}: ") + PROMPT, "every turn in the same way"),
        (turns(content="m.content | upper") + PROMPT, "every turn in the same way"),
        (turns() + "{% if add_generation_prompt %}<|assistant|>\n<|muse|>{% endif %}", "every turn in the same way"),
        (turns("{% if m.thinking %}<|a|>{{ m.thinking }}<|b|>{% endif %}") + PROMPT, "cannot be told apart"),
        ("{% if thinking %}Muse aloud first.{% endif %}" + turns() + PROMPT, "has no marks"),
    ],
)
def test_a_template_that_cannot_be_followed_is_refused_with_its_cause(template, cause):
    with pytest.raises(UserError, match=cause):
        open_chat(tokenizer_for(template), thinking=True)
