"""Refuse, before any work, the engines and ways of training that cannot go together."""

from foresight.errors import UserError
from foresight.models import attention
from foresight.models.loading import is_adapter, load_config
from foresight.rollout.players.human import HUMAN
from foresight.runtime.launch import process_count
from foresight.stages.run import Checkpoint, Run


def check_setup(run: Run, start: Checkpoint, online: bool) -> None:
    config, runtime, foresight = run.config, run.config.runtime, run.config.foresight
    lora = is_adapter(start.folder) if start.folder and not start.stage else config.sft.lora_rank > 0
    term = foresight.term if foresight.eta else "none"
    forward_mode = term == "lola" or (term == "reply" and foresight.norms == "probes")
    fused = lora and runtime.fast_paths and _has_fast_path(run)
    humans = any(guest.player == HUMAN for game in run.task.settings for guest in run.task.fixed_players(game).values())
    mistakes = {
        "`lola` and foresight.norms=probes take forward-mode derivatives, which ZeRO-3 and 4-bit weights lack. "
        "Use zero2 and whole weights, or `fopo` with exact norms.": forward_mode
        and (runtime.deepspeed == "zero3" or runtime.four_bit),
        "Under ZeRO-3, FoPO needs a LoRA adapter on a model with the fast paths. Use zero2.": (
            term == "reply" and runtime.deepspeed == "zero3" and not fused
        ),
        "An exploiter is a second learner on one model, which DeepSpeed does not allow. "
        "Set league.exploiter_share=0, or leave out --deepspeed.": config.league.exploiter_share and runtime.deepspeed,
        "Online, vLLM takes new weights only as adapters. Use --engine transformers, or an sft.lora_rank above 0.": (
            online and not lora and runtime.engine not in ("auto", "transformers")
        ),
        "Only one process can read the terminal. For a human seat, use --processes 1.": (
            humans and process_count(runtime) > 1
        ),
    }
    for message, made in mistakes.items():
        if made:
            raise UserError(message)


def _has_fast_path(run: Run) -> bool:
    return bool(run.base_stage) or load_config(run.base.location).model_type in attention.FAMILIES
