import pytest

from foresight.config.settings import ChatSettings
from foresight.episode import Turn
from foresight.models.chat import ContextError, View
from foresight.models.loading import load_chat
from foresight.models.reasoning import strip_reasoning
from foresight.training.data.encode import seat_spans
from tests.backbones import BACKBONES, FAMILIES

EXCHANGES = [("The rules.", "It is red."), ("Listener: more", "It is big."), ("Listener: again", "It is hot.")]
EMPTY_THINKING = "<think>\n\n</think>\n\n"
FINAL = "<|start|>assistant<|channel|>final<|message|>"


@pytest.fixture
def chat_of(backbone):
    return lambda family, **settings: load_chat(backbone(family).base, ChatSettings(**settings))


def view_before_last_reply(chat, reasoning=""):
    view, new_rows = View(chat), []
    for i, (seen, said) in enumerate(EXCHANGES):
        new_rows.append(view.show(seen, 8)[0])
        if i < len(EXCHANGES) - 1:
            view.record([*chat.encode(said, reasoning), chat.end_id] if reasoning else chat.encode_reply(said), said)
    return view, new_rows


def by_the_template(chat, **options):
    messages = [
        {"role": r, "content": c} for pair in EXCHANGES for r, c in zip(["user", "assistant"], pair, strict=True)
    ]
    return chat.tokenizer.apply_chat_template(messages[:-1], tokenize=False, add_generation_prompt=True, **options)


@pytest.mark.parametrize("family", BACKBONES)
def test_without_thinking_one_growing_row_is_the_templates_text(chat_of, family):
    chat = chat_of(family)
    view, new_rows = view_before_last_reply(chat)
    text, truth = chat.tokenizer.decode(view.row), by_the_template(chat, enable_thinking=False)
    assert new_rows == [True, False, False]
    assert text.replace(EMPTY_THINKING, "") == truth.replace(EMPTY_THINKING, "").removesuffix("<think>\n")
    assert text.count(EMPTY_THINKING) == (3 if family in ("qwen3", "r1") else 0)
    assert view.row.count(chat.tokenizer.bos_token_id) == (family != "qwen3")


@pytest.mark.parametrize(("family", "reasoning"), [("qwen3", "<think>secret</think>"), ("r1", "secret</think>")])
def test_with_thinking_a_new_row_drops_old_reasoning(chat_of, family, reasoning):
    chat = chat_of(family, thinking=True)
    view, new_rows = view_before_last_reply(chat, reasoning)
    assert new_rows == [True, True, True]
    assert chat.tokenizer.decode(view.row) == by_the_template(chat, enable_thinking=True)


@pytest.mark.parametrize(
    ("text", "starts_inside", "visible"),
    [
        ("hello", False, "hello"),
        ("<think>secret</think> hello", False, "hello"),
        ("secret</think>hello", False, "hello"),
        ("hello <think>secret", False, "hello"),
        ("secret", True, ""),
        ("secret</think>hello<think>secret</think> there", True, "hello there"),
        ("<think>a</think>secret</think>hello", False, "hello"),
        ("[THINK]secret[/THINK]hello", False, "hello"),
        ("[THINK]secret", False, ""),
        ("secret[/THINK]hello", True, "hello"),
        ("<think>is it [/THINK]? secret", False, ""),
        ("<|channel>thought\nsecret\n<channel|>hello", False, "hello"),
        ("<|channel>thought\nsecret", False, ""),
        (f"<|channel|>analysis<|message|>secret<|end|>{FINAL}hello<|return|>", False, "hello"),
        (f"<|channel|>commentary<|message|>secret</think>more<|end|>{FINAL}hello", False, "hello"),
        (f"{FINAL}hello<|end|><|start|>assistant<|channel|>analysis<|message|>secret", False, "hello"),
        ("<|channel|>analysis<|message|>secret", False, ""),
        ("analysisThe secret.assistantfinalhello", False, "hello"),
        ("analysisThe secret", False, ""),
        (" to=self<|message|>secret<|eom|><|start|>assistant to=user<|message|>hello<|eot|>", False, "hello"),
        ("<|content_thinking|>secret<|end_message|><|content_text|>hello<|end_message|>", False, "hello"),
        ("<|START_THINKING|>secret<|END_THINKING|><|START_RESPONSE|>hello<|END_RESPONSE|>", False, "hello"),
        ("<seed:think>secret</seed:think>hello", False, "hello"),
        ("◁think▷secret◁/think▷hello", False, "hello"),
        ("<thinking>secret</thinking>hello", False, "hello"),
        ("analysis is [thinking] <b>hard</b>", False, "analysis is [thinking] <b>hard</b>"),
    ],
)
def test_reasoning_is_never_visible(text, starts_inside, visible):
    assert strip_reasoning(text, starts_inside) == visible


def test_cut_off_reasoning_is_hidden_when_the_prompt_opened_it(chat_of):
    chat = chat_of("r1", thinking=True)
    assert chat.visible_text(chat.encode("the word is kettle")) == ""
    assert chat.visible_text(chat.encode_reply("hello")) == "hello"


@pytest.mark.parametrize("family", BACKBONES)
def test_text_cannot_forge_a_template_token(chat_of, family):
    chat, known = chat_of(family), FAMILIES[family]
    controls = [known.end, known.eos, *known.special, *known.ordinary]
    text = " then ".join(controls) + "".join(controls)
    ids = chat.encode(text)
    assert set(ids).isdisjoint(chat.tokenizer.convert_tokens_to_ids(controls))
    assert chat.tokenizer.decode(ids) == text


def test_sampled_control_tokens_and_ids_beyond_the_tokenizer_have_no_text(chat_of):
    chat = chat_of("r1")
    user = chat.tokenizer.convert_tokens_to_ids("<｜User｜>")
    assert chat.visible_text([*chat.encode("red"), user, len(chat.tokenizer) + 1, chat.end_id]) == "red"


@pytest.mark.parametrize("family", FAMILIES)
def test_the_trained_tokens_are_the_replies_with_the_turns_own_end(chat_of, family):
    chat = chat_of(family)
    turns = [Turn(role="a", round=1, observation=seen, text=said) for seen, said in EXCHANGES]
    spans = seat_spans(turns, chat, as_sampled=False)
    lead, end = " " * (family == "mistral"), FAMILIES[family].end  # its template puts a space before a reply
    assert [chat.tokenizer.decode(s.reply) for s in spans] == [lead + said + end for _, said in EXCHANGES]
    assert spans[-1].row[: spans[-1].start] == view_before_last_reply(chat)[0].row
    assert chat.stop_ids == set(chat.tokenizer.convert_tokens_to_ids([FAMILIES[family].end, FAMILIES[family].eos]))


@pytest.mark.parametrize(("family", "lead"), [("qwen3", ""), ("r1", "\n</think>\n\n")])
def test_with_thinking_a_given_reply_closes_only_what_the_prompt_opened(chat_of, family, lead):
    chat = chat_of(family, thinking=True)
    assert chat.encode_reply("Hi.") == [*chat.tokenizer.encode(lead + "Hi.", add_special_tokens=False), chat.end_id]


def test_what_a_game_keeps_of_a_reply_enters_the_history_as_it_is(chat_of):
    view = View(chat := chat_of("llama3"))
    view.show("rules", 8)
    view.record(chat.encode_reply("long"), "long")
    view.amend("kept ")
    assert "kept <|eot_id|>" in chat.decode(view.show("more", 8)[1])


def test_a_reply_without_the_end_token_is_closed_by_the_next_prompt(chat_of):
    chat = chat_of("llama3")
    view = View(chat)
    view.show("rules", 8)
    view.record(chat.encode("cut"), "cut")
    assert view.show("more", 8)[1][0] == chat.end_id


def test_a_full_context_drops_old_exchanges_but_never_the_rules(chat_of):
    chat = chat_of("gemma2", context=150)
    view = View(chat)
    for n in range(12):
        view.show("The rules." if n == 0 else f"news {n}.", 10)
        assert len(view.row) <= 140
        view.record(chat.encode_reply("ok"), "ok")
    text = chat.tokenizer.decode(view.row)
    assert ("The rules." in text, "news 1." in text, "news 10." in text) == (True, False, True)
    with pytest.raises(ContextError, match=r"chat\.context"):
        View(chat).show("rules " * 200, 10)
