"""Check that a model's embeddings serve the tokens that its chat needs."""

from typing import Any

import torch
from torch import Tensor, nn

from foresight.errors import UserError
from foresight.models.chat import Chat
from foresight.models.products import FrozenLinear
from foresight.models.source import Source
from foresight.models.template import Template, learn_frame
from foresight.models.tokenizer import load_tokenizer
from foresight.runtime import notice_once

_SHORT = 1 / 3  # of the median row's length
_ALIKE = 0.999  # as a cosine
_ROWS_AT_ONCE = 8192


def check_token_ids(chat: Chat, rows: int, name: str) -> None:
    """Refuse a tokenizer that could give an id beyond the model's `rows` embeddings.

    A special token that the template does not write, such as Gemma 3's for images, never reaches the model.
    """
    tokenizer, frame, template = chat.tokenizer, chat.frame, chat.template
    written = template.control.findall(frame.opening + frame.past.around("") + frame.bridge + frame.newest.around(""))
    unused = template.controls.keys() - written
    tokens = tokenizer.convert_ids_to_tokens(range(rows, len(tokenizer)))
    if beyond := [token for token in tokens if token not in unused]:
        raise UserError(
            f"{name} has {rows} embeddings, but its tokenizer has tokens beyond them, such as {beyond[0]!r}. "
            "Give it the tokenizer that it was trained with, or save it again after `resize_token_embeddings`."
        )


def warn_of_untrained_end(model: Any, base: Source) -> None:
    """Warn if the model cannot learn to stop, as base models with their instruct model's template often cannot."""
    head = model.get_output_embeddings()
    if type(head) not in (nn.Linear, FrozenLinear):
        return  # an adapter trains it, or it is quantised and has no plain rows
    template = Template(load_tokenizer(base), thinking=False)
    end = learn_frame(template).newest.end
    if _looks_untrained(head.weight, template.controls[end]):
        notice_once(
            f"The embedding of {end}, which ends a reply, looks untrained in {base.identity}. An adapter cannot train "
            "it, so replies will run on and be cut off, unless all weights are trained (sft.lora_rank=0). "
            "The model's instruct version should not have this fault."
        )


@torch.no_grad()
def _looks_untrained(weight: Tensor, token: int) -> bool:
    """Such a row is near zero, or the mean of the rows, or has moved in step with those of other unseen tokens."""
    row = weight[token].float()
    lengths, cosines, total = [], [], torch.zeros_like(row)
    for part in weight.split(_ROWS_AT_ONCE):
        rows = part.float()
        lengths.append(rows.norm(dim=1))
        cosines.append(rows @ row / (lengths[-1] * row.norm()))
        total += rows.sum(0)
    twins = int((torch.cat(cosines) > _ALIKE).sum()) - 1
    is_mean = torch.cosine_similarity(total, row, dim=0) > _ALIKE
    return bool(twins > 0 or is_mean or row.norm() < _SHORT * torch.cat(lengths).median())
