"""A LangChain model in a seat. It needs the `langchain` extra:

bash scripts/get_episode.sh tiny IPD --seat second=langchain:examples/langchain_player.py:player

Any chat model will do in place of `player`, such as `langchain.chat_models.init_chat_model("provider:name")`.
This one needs no key: it is a chain that plays tit-for-tat.
"""

from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables import RunnableLambda


def tit_for_tat(messages: list[BaseMessage]) -> AIMessage:
    return AIMessage("defect" if messages[-1].text == "Other: defect" else "cooperate")


player = RunnableLambda(tit_for_tat)
