"""Typed settings, one section for each part of the pipeline. A game's own section is beside its rules."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from foresight.io import Section

Share = Annotated[float, Field(ge=0, le=1)]
Tracker = Literal["tensorboard", "aim", "wandb", "trackio"]


class RuntimeSettings(Section):
    """How work is done rather than what is done, so these may change between a stop and a resume."""

    device: str = Field(default="auto", pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    four_bit: bool = False
    fast_paths: bool = True
    gradient_checkpointing: bool = False
    pack_tokens: PositiveInt = 2048
    parallel_games: PositiveInt = 64
    save_seconds: NonNegativeFloat = 60
    engine: str = Field(default="auto", pattern=r"^(auto|transformers|vllm|https?://[^@?\s]+)$")
    vllm_memory: float = Field(default=0.5, gt=0, lt=1)
    processes: PositiveInt | None = None
    deepspeed: Literal["zero2", "zero3"] | None = None
    offload: bool = False
    workers: PositiveInt | Literal["all"] | None = None
    check_memory: bool = True
    trackers: tuple[Tracker, ...] = ()

    @model_validator(mode="after")
    def _workable(self) -> Self:
        if self.offload and not self.deepspeed:
            raise ValueError("--offload is DeepSpeed's; add --deepspeed zero2 or zero3")
        if self.four_bit and self.deepspeed:
            raise ValueError("DeepSpeed cannot take runtime.four_bit weights; leave one of them out")
        if self.four_bit and self.engine not in ("auto", "transformers"):
            raise ValueError("vLLM would sample from other weights than runtime.four_bit trains; leave one of them out")
        return self


class ChatSettings(Section):
    context: PositiveInt = 4096
    reply_tokens: PositiveInt | None = None
    thinking: bool = False
    legal_only: bool = False

    @model_validator(mode="after")
    def _room_to_think(self) -> Self:
        if self.thinking and self.legal_only:
            raise ValueError("chat.legal_only leaves no room for chat.thinking; switch one off")
        return self


class TinySettings(Section):
    layers: PositiveInt = 3
    width: int = Field(default=96, ge=32, multiple_of=32)
    vocabulary: int = Field(default=2048, ge=300)
    phrases: bool = False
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
    files: list[Path] = Field(default_factory=list)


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
    scripted_share: Share = 0.0
    scripts: list[str] = Field(default=["scripted"], min_length=1)


class RewardSettings(Section):
    decay: float | None = Field(default=None, gt=0, le=1)
    scale_returns: bool = False
    winners_only: bool = False
    balance_roles: bool = False
    files: list[Path] = Field(default_factory=list)


class ForesightSettings(Section):
    term: Literal["none", "reply", "align", "lola"] = "none"
    signal: Literal["advantages", "returns"] = "advantages"
    eta: NonNegativeFloat = 0.3
    form: Literal["rescaled", "published"] = "rescaled"
    norms: Literal["exact", "probes"] = "exact"
    probes: PositiveInt = 4


class TrainSettings(Section):
    baseline: Literal["none", "role", "group", "branch", "critic"] = "role"
    branches: PositiveInt = 2
    group_deviation: bool = False
    turn_weight: Literal["tokens", "one"] = "tokens"
    clip: PositiveFloat = 0.2
    clip_per_token: bool = False
    beta: NonNegativeFloat = 0.02
    sft_mix: NonNegativeFloat = 0.0
    entropy: NonNegativeFloat = 0.0
    final_entropy: NonNegativeFloat | None = None
    learning_rate: NonNegativeFloat = 2e-5
    learning_rate_decay: Share = 0.0
    max_grad_norm: PositiveFloat = 1.0
    turns_per_step: PositiveInt = 128
    epochs: PositiveInt = 1


class CriticSettings(Section):
    width: PositiveInt = 256
    learning_rate: PositiveFloat = 1e-3
    replays: PositiveInt = 16
    batch: PositiveInt = 256
    memory: PositiveInt = 20_000
    target_rate: float = Field(default=0.1, gt=0, le=1)


class OnlineSettings(Section):
    steps: PositiveInt = 100
    tokens: PositiveInt | None = None
    games: PositiveInt = 64
    baseline_momentum: Share = 0.9
    validate_every: NonNegativeInt = 20
    validation_games: PositiveInt = 64
    keep: Literal["best", "last"] = "best"
    record_every: NonNegativeInt = 10


class LeagueSettings(Section):
    snapshot_share: Share = 0.0
    snapshot_every: PositiveInt = 10
    snapshots: PositiveInt = 8
    exploiter_share: Share = 0.0
    exploiter_every: PositiveInt = 40
    exploiter_steps: PositiveInt = 10


class ArenaSettings(Section):
    keep_backends: bool = False


class BoardSettings(Section):
    max_moves: PositiveInt = 300


class Sweep(Section):
    game: str
    params: list[dict[str, Any]]


class BenchSettings(Section):
    games: list[str] | None = Field(default=None, min_length=1)
    runs: PositiveInt = 5
    temperature: NonNegativeFloat = 1.0
    tries: PositiveInt = 3
    sweeps: list[Sweep] = Field(default_factory=list)


class EndpointSettings(Section):
    key_variable: str = Field(default="OPENAI_API_KEY", pattern=r"^[A-Z][A-Z0-9_]*$")
    concurrency: PositiveInt = 8
    timeout: PositiveFloat = 120
    retries: NonNegativeInt = 6


class EvalSettings(Section):
    games: PositiveInt = 200
    split: Literal["validation", "test"] = "test"
    temperature: NonNegativeFloat = 1.0
    partner: str = "scripted"
    partner_games: NonNegativeInt | None = None
    cross_games: NonNegativeInt = 32
    exploit_steps: PositiveInt = 50
