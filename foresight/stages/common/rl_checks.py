"""Refuse, before any work, the settings, engines and ways of training that cannot go together."""

from collections.abc import Mapping

from foresight.algorithms.fopo import ReplyTerm
from foresight.config.settings import for_game
from foresight.errors import UserError
from foresight.models.source import is_adapter
from foresight.rollout.lineup import Lineup
from foresight.stages.common.run import PlannedCheckpoint, Run
from foresight.stages.common.seating import seats_a_person
from foresight.stages.data import check_files
from foresight.stages.sft import instruction_files


def check_combination(run: Run, start: PlannedCheckpoint, online: bool) -> None:
    """Raises a UserError if RL from this checkpoint could not work."""
    run.task.check_trainable()
    Lineup(run.task, run.config.play).check()
    for part in run.parts.all:
        part.check(run.config, run.task)
    for message, made in {**_mistaken_settings(run, online), **_mistaken_setups(run, start, online)}.items():
        if made:
            raise UserError(message)
    check_files(instruction_files(run), run.task)


def _mistaken_settings(run: Run, online: bool) -> Mapping[str, object]:
    config = run.config
    league = config.league.snapshot_share + config.league.exploiter_share
    scripted = max(for_game(config.play.scripted_share, game) for game in run.task.settings)
    return {
        "The games of reward.files cannot be played again, as --online would have to. Train on them offline.": (
            config.reward.files and online
        ),
        f"foresight.norms={config.foresight.norms} gives the norms up to a factor, which foresight.form=published "
        "would keep. Set foresight.norms=exact.": config.foresight.norms in ("own-tokens", "logits")
        and config.foresight.form == "published"
        and run.parts.foresight is ReplyTerm,
        "A league needs --online.": league and not online,
        "train.anchor_rate moves the KL term's reference, so it needs a train.beta above 0.": config.train.anchor_rate
        and not config.train.beta,
        "The league's shares and play.scripted_share add up to more than 1.": league + scripted > 1 + 1e-9,
    }


def _mistaken_setups(run: Run, start: PlannedCheckpoint, online: bool) -> Mapping[str, object]:
    config, runtime, term = run.config, run.config.runtime, run.parts.foresight
    lora = is_adapter(start.folder) if start.folder and not start.stage else config.sft.lora_rank > 0
    derivatives = term.derivatives(config) if term and config.foresight.eta else None
    return {
        "`lola` and foresight.norms=probes take forward-mode derivatives, which ZeRO-3 and 4-bit weights lack. "
        "Use zero2 and whole weights, or `fopo` with exact norms.": derivatives == "forward"
        and (runtime.deepspeed == "zero3" or runtime.four_bit),
        "Under ZeRO-3, FoPO needs a LoRA adapter on a model with the fast paths. Use zero2.": (
            derivatives == "per-turn" and runtime.deepspeed == "zero3" and not (lora and _has_fast_path(run))
        ),
        "Muon needs whole matrices, which DeepSpeed shards. Set train.muon_rate=0.": config.train.muon_rate
        and runtime.deepspeed,
        "An exploiter is a second learner on one model, which DeepSpeed does not allow. "
        "Set league.exploiter_share=0, or leave out --deepspeed.": config.league.exploiter_share and runtime.deepspeed,
        "Online, vLLM takes new weights only as adapters. Use --engine transformers, or an sft.lora_rank above 0.": (
            online and not lora and runtime.engine not in ("auto", "transformers")
        ),
        "Only one process can read the terminal. For a human seat, use --processes 1.": (
            seats_a_person(run.task) and _has_several_processes(run)
        ),
    }


def _has_fast_path(run: Run) -> bool:
    from foresight.models import attention
    from foresight.models.architecture import load_config

    known = run.base_stage or load_config(run.base.location, run.base.revision).model_type in attention.FAMILIES
    return run.config.runtime.fast_paths and bool(known)


def _has_several_processes(run: Run) -> bool:
    from foresight.hardware.launch import process_count

    return process_count(run.config.runtime) > 1
