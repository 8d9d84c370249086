"""Typed settings, one section for each part of the pipeline. A game's own section is beside its rules."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)

Files = Annotated[list[Path], BeforeValidator(lambda one: [one] if isinstance(one, str) else one)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class RuntimeSettings(Section):
    """How work is done rather than what is done, so these may change between a stop and a resume."""

    device: str = Field(default="auto", pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    fast_paths: bool = True
    gradient_checkpointing: bool = False
    pack_tokens: PositiveInt = 2048
    parallel_games: PositiveInt = 64
    save_seconds: NonNegativeFloat = 60


class ChatSettings(Section):
    context: PositiveInt = 4096
    reply_tokens: PositiveInt | None = None
    thinking: bool = False


class TinySettings(Section):
    layers: PositiveInt = 3
    width: int = Field(default=96, ge=32, multiple_of=32)
    vocabulary: int = Field(default=2048, ge=300)
    steps: PositiveInt = 600
    dialogues_per_step: PositiveInt = 16
    learning_rate: PositiveFloat = 3e-3


class DataSettings(Section):
    train: PositiveInt = 4000
    validation: PositiveInt = 200
    test: PositiveInt = 200
    dialogues: NonNegativeInt = 1000
    teacher: str = "auto"
    temperature: PositiveFloat = 0.8
    reworder: str | None = None
    files: Files = Field(default_factory=list)


class SftSettings(Section):
    lora_rank: NonNegativeInt = 16
    learning_rate: NonNegativeFloat = 1e-4
    epochs: PositiveInt = 1
    dialogues_per_step: PositiveInt = 16
    kl: NonNegativeFloat = 0.0
    winners_only: bool = False
    instructions: Path | None = None


class PlaySettings(Section):
    games: NonNegativeInt = 256
    plays: PositiveInt = 4
    temperature: PositiveFloat = 1.0
    scripted_share: float = Field(default=0.0, ge=0, le=1)


class RewardSettings(Section):
    decay: float = Field(default=0.8, gt=0, le=1)
    scale_returns: bool = False
    winners_only: bool = False
    balance_roles: bool = False
    files: Files = Field(default_factory=list)


class ForesightSettings(Section):
    term: Literal["none", "reply"] = "none"
    eta: NonNegativeFloat = 0.3
    form: Literal["rescaled", "published"] = "rescaled"
    norms: Literal["exact", "probes"] = "exact"
    probes: PositiveInt = 4


class TrainSettings(Section):
    baseline: Literal["none", "role", "group"] = "role"
    group_deviation: bool = False
    turn_weight: Literal["tokens", "one"] = "tokens"
    clip: PositiveFloat = 0.2
    clip_per_token: bool = False
    beta: NonNegativeFloat = 0.02
    sft_mix: NonNegativeFloat = 0.0
    entropy: NonNegativeFloat = 0.0
    final_entropy: NonNegativeFloat | None = None
    learning_rate: NonNegativeFloat = 2e-5
    max_grad_norm: PositiveFloat = 1.0
    turns_per_step: PositiveInt = 128
    epochs: PositiveInt = 1


class EvalSettings(Section):
    games: PositiveInt = 200
    split: Literal["validation", "test"] = "test"
    temperature: NonNegativeFloat = 1.0
    partner: str = "scripted"
    partner_games: NonNegativeInt | None = None
