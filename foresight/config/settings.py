"""Typed settings, one section for each part of the pipeline. A game's own section is beside its rules."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PlainSerializer,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from foresight.io import Section
from foresight.runtime.plugins import short_name

Share = Annotated[float, Field(ge=0, le=1)]
Tracker = Literal["tensorboard", "aim", "wandb", "trackio"]
Function = Annotated[str | Callable[..., Any], PlainSerializer(short_name)]
"""A user's function, or where to find it: `file.py:name` or `module:name`."""


def _part_name(written: object) -> str:
    """Reads a built-in name in any letter case, and the usual words for nothing as `none`."""
    name = str(written).strip()
    if ":" in name:
        return name
    return "none" if name.casefold() in ("null", "no", "off", "false") else name.casefold()


PartName = Annotated[str, BeforeValidator(_part_name)]


class RuntimeSettings(Section):
    """These say how work is done rather than what is done, so they may change between a stop and a resume."""

    device: str = Field(
        default="auto",
        pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$",
        description="Compute on `cpu`, `cuda`, `cuda:N` or `mps`. `auto` takes CUDA if PyTorch sees it.",
    )
    precision: Literal["auto", "float32", "bfloat16"] = Field(
        default="auto",
        description="Hold the weights in `float32` or `bfloat16`. `auto` takes bfloat16 on a GPU that has it.",
    )
    cpu_bfloat16: bool = Field(
        default=False,
        description="In a new run with an adapter, `auto` also takes bfloat16 on a processor that has it. The `cpu` "
        "preset sets this, except for `tiny`.",
    )
    four_bit: bool = Field(default=False, description="Load the base weights in 4 bits (NF4).")
    fast_paths: bool = Field(
        default=True,
        description="Use our packed attention and sampler. False uses transformers' own attention and `generate`.",
    )
    gradient_checkpointing: bool = Field(
        default=False, description="Recompute activations in the backward pass, which trades time for memory."
    )
    pack_tokens: PositiveInt = Field(
        default=2048, description="One forward pass reads at most this many tokens, unless a single row is longer."
    )
    parallel_games: PositiveInt = Field(
        default=64, description="This many two-seat games are played at once, and fewer of larger games."
    )
    save_seconds: NonNegativeFloat = Field(default=60, description="Training saves its state after this many seconds.")
    engine: str = Field(
        default="auto",
        pattern=r"^(auto|transformers|vllm|https?://[^@?\s]+)$",
        description="Replies are sampled by `transformers`, by `vllm`, or by the vLLM server at a URL. Also "
        "`--engine`.",
    )
    vllm_memory: float = Field(default=0.5, gt=0, lt=1, description="vLLM takes this share of a GPU's memory.")
    vllm_games: PositiveInt = Field(
        default=512, description="With vLLM on a GPU, which fits its own cache, this takes `parallel_games`'s place."
    )
    processes: PositiveInt | None = Field(
        default=None,
        description="This many processes play and train together, by default one for each GPU. Also `--processes`.",
    )
    deepspeed: Literal["zero2", "zero3"] | None = Field(
        default=None, description="Shard training over the processes, with `zero2` or `zero3`. Also `--deepspeed`."
    )
    offload: bool = Field(default=False, description="Keep DeepSpeed's shards on the CPU. Also `--offload`.")
    workers: PositiveInt | Literal["all"] | None = Field(
        default=None, description="Sample on this many Ray workers, or on `all`. Also `--distribute`."
    )
    check_memory: bool = Field(default=True, description="Refuse a run that clearly cannot fit in memory.")
    trackers: tuple[Tracker, ...] = Field(
        default=(), description="Also send the metrics to `tensorboard`, `aim`, `wandb` or `trackio`. Also `--tracker`."
    )
    tracker_project: str = Field(
        default="foresight", min_length=1, description="The trackers file the runs under this project."
    )
    tracker_run: str | None = Field(
        default=None, description="A tracker's run is named after this and the stage, by default `MODEL/TASK/STAGE`."
    )

    @property
    def samples_elsewhere(self) -> bool:
        """Tells whether Ray's workers or a server sample the replies, so that one process is enough to ask them."""
        return bool(self.workers) or "://" in self.engine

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
    """These say how a game becomes a chat with the model."""

    context: PositiveInt = Field(
        default=4096, description="A seat's chat has at most this many tokens, and never more than the model can read."
    )
    reply_tokens: PositiveInt | None = Field(
        default=None,
        description="A reply is cut off after this many tokens: by default 64 in Taboo, and in RSA enough to list the "
        "board.",
    )
    thinking: bool = Field(default=False, description="Let reasoning models think before they reply.")
    legal_only: bool = Field(
        default=False, description="Where a game lists its legal replies, a local model draws from those alone."
    )

    @model_validator(mode="after")
    def _room_to_think(self) -> Self:
        if self.thinking and self.legal_only:
            raise ValueError("chat.legal_only leaves no room for chat.thinking; switch one off")
        return self


class TinySettings(Section):
    """These shape and pre-train `tiny`, the small model that is made from the task's own dialogues."""

    layers: PositiveInt = Field(default=3, description="The transformer has this many layers.")
    width: int = Field(
        default=96, ge=32, multiple_of=32, description="Its hidden states have this many numbers, a multiple of 32."
    )
    vocabulary: int = Field(default=2048, ge=300, description="Its tokenizer has at most this many tokens.")
    phrases: bool = Field(default=False, description="Let a token span all the words of a clause.")
    names: bool = Field(
        default=False,
        description="With `phrases`, keep the instances' own words, such as an object's features, in tokens apart from "
        "the sentence around them.",
    )
    steps: PositiveInt = Field(default=600, description="Pre-training takes this many optimizer steps.")
    dialogues_per_step: PositiveInt = Field(default=16, description="Each of those steps reads this many dialogues.")
    learning_rate: PositiveFloat = Field(default=3e-3, description="This is the peak learning rate of pre-training.")


class DataSettings(Section):
    """These say which instances are drawn, and who writes the dialogues that SFT imitates."""

    train: PositiveInt = Field(default=4000, description="Each game gets at most this many training instances.")
    validation: PositiveInt = Field(default=200, description="Each game gets at most this many validation instances.")
    test: PositiveInt = Field(default=200, description="Each game gets at most this many test instances.")
    dialogues: NonNegativeInt = Field(default=1000, description="The teacher plays this many games.")
    teacher: str = Field(
        default="auto",
        description="A script or a model plays the dialogues. `auto` is MODEL from 3 billion parameters on, and "
        "otherwise the game's first script.",
    )
    temperature: PositiveFloat = Field(
        default=0.8, description="A model that teaches or rewords samples at this temperature."
    )
    reworder: str | None = Field(
        default=None, description="This model puts each line of the dialogues in its own words."
    )
    files: list[Path] = Field(default_factory=list, description="The games or rows in these files are imitated too.")


class SftSettings(Section):
    """These steer supervised fine-tuning (SFT) on the teacher's dialogues."""

    lora_rank: NonNegativeInt = Field(
        default=16,
        description="The LoRA adapter has this rank, and 0 trains all weights. RL keeps the form that SFT had.",
    )
    learning_rate: NonNegativeFloat = Field(
        default=1e-4, description="This is the peak learning rate, between a warm-up and a linear decay."
    )
    muon_rate: NonNegativeFloat = Field(
        default=0.0, description="Above 0, Muon trains the layers' matrices at this peak rate, and AdamW only the rest."
    )
    epochs: PositiveInt = Field(default=1, description="Each dialogue is read this many times.")
    dialogues_per_step: PositiveInt = Field(default=16, description="Each optimizer step reads this many dialogues.")
    kl: NonNegativeFloat = Field(
        default=0.0, description="The KL divergence from the base model has this weight in the loss."
    )
    listening: NonNegativeInt = Field(
        default=0,
        description="At each of a hearer's turns, also learn to name the game's secret. Its tokens count this "
        "many times.",
    )
    winners_only: bool = Field(default=False, description="Imitate only seats with a positive reward.")
    instructions: Path | None = Field(
        default=None, description="The general instruction rows in this file are mixed in."
    )


class PlaySettings(Section):
    """These say which games are played for RL, and with whom."""

    games: NonNegativeInt = Field(default=256, description="An offline iteration plays this many games.")
    plays: PositiveInt = Field(default=4, description="This many games share an instance, and form a group.")
    temperature: PositiveFloat = Field(default=1.0, description="The policy samples at this temperature.")
    scripted_share: Share = Field(
        default=0.0, description="This share of the instances is played with a scripted player."
    )
    scripts: list[str] = Field(
        default=["scripted"],
        min_length=1,
        description="These scripted players take equal parts of that share. `scripted` is a game's first.",
    )
    frozen_share: Share = Field(
        default=0.0,
        description="Of the instances that no script and no league has, this share is played with the frozen "
        "partner: the policy that RL started from, or with `play.levels` the result of the level before.",
    )
    roles: list[str] = Field(
        default_factory=list,
        description="Only these roles are trained, by default all. The frozen partner takes the others.",
    )
    levels: list[str] = Field(
        default_factory=list,
        description="These levels follow one another, in equal parts of the run. Each is `all`, or the roles "
        "that it trains, as in `[speaker, listener, all]` or `first+second`.",
    )

    @property
    def has_frozen(self) -> bool:
        """Tells whether the frozen partner may have a seat."""
        return bool(self.frozen_share or self.roles or self.levels)


class RewardSettings(Section):
    """These turn a game's payoffs into the returns that RL learns from."""

    decay: float | None = Field(
        default=None,
        gt=0,
        le=1,
        description="Rewards are discounted by this for each round: by default 0.9 in matrix games and GAMABench, and "
        "otherwise 0.8.",
    )
    scale_returns: bool = Field(default=False, description="Scale a seat's returns so that they add up to its reward.")
    winners_only: bool = Field(default=False, description="Train only on seats to which the game paid more than 0.")
    balance_roles: bool = Field(default=False, description="Weight turns so that each role has the same total.")
    files: list[Path] = Field(
        default_factory=list,
        description="The episodes, games or rows in these files join the first iteration's trainset.",
    )
    shaping: list[Function] = Field(
        default_factory=list,
        description="These functions change a seat's reward for training, one after another. Each is written "
        "`file.py:name`, takes `(episode, role, reward)` and returns the new reward.",
    )


class ForesightSettings(Section):
    """These steer the foresight term F, which credits a turn with its effect on the counterpart."""

    term: PartName = Field(
        default="none",
        description="The term is `none`, `reply` (FoPO), `align`, `lola`, `belief`, "
        "or your own `file.py:Name`. `--algo` sets "
        "it.",
    )
    signal: Literal["advantages", "returns"] = Field(
        default="advantages", description="Inside F, A stands for the `advantages` or for the uncentred `returns`."
    )
    eta: NonNegativeFloat = Field(default=0.3, description="F has this weight. `--algo align` and `lola` set 1.")
    form: Literal["rescaled", "published"] = Field(
        default="rescaled",
        description="F is `rescaled` to the size of the advantages and clipped with them, or added raw as `published`.",
    )
    norms: Literal["exact", "own-tokens", "logits", "probes"] = Field(
        default="exact",
        description="FoPO's gradient norms are `exact`, or estimated from each reply's `own-tokens`, at the `logits` "
        "or by `probes`.",
    )
    probes: PositiveInt = Field(default=4, description="Each step probes the gradients in this many random directions.")


class TrainSettings(Section):
    """These steer the policy update of every algorithm."""

    baseline: PartName = Field(
        default="role",
        description="The baseline is `none`, `role`, `group`, `branch`, `critic`, or your own `file.py:Name`. "
        "`--algo` sets it.",
    )
    branches: PositiveInt = Field(
        default=2, description="The `branch` baseline plays a game out this many times from before each turn."
    )
    group_deviation: bool = Field(
        default=False, description="The `group` baseline divides advantages by the group's standard deviation."
    )
    turn_weight: Literal["tokens", "one"] = Field(
        default="tokens", description="In the loss a turn counts as its number of `tokens`, or as `one`."
    )
    clip: PositiveFloat = Field(
        default=0.2, description="PPO clips a turn's probability ratio at this distance from 1."
    )
    clip_per_token: bool = Field(default=False, description="Clip each token's ratio instead of the turn's.")
    importance_cap: float = Field(
        default=2.0, ge=1, description="The weight that corrects a turn for the sampler's rounding is at most this."
    )
    beta: NonNegativeFloat = Field(
        default=0.02, description="The KL divergence from the reference policy has this weight in the loss."
    )
    anchor_rate: Share = Field(
        default=0.0,
        description="After each step the reference moves this share of the way to the policy. At 0 it stays "
        "the policy that RL started from.",
    )
    listening: NonNegativeFloat = Field(
        default=0.0, description="The listening loss, on naming the game's secret, has this weight."
    )
    hold: NonNegativeFloat = Field(
        default=0.0,
        description="In roles that are not being trained, the KL divergence from the frozen partner has this weight.",
    )
    sft_mix: NonNegativeFloat = Field(
        default=0.0,
        description="Cross-entropy on the instruction rows, or else on the SFT dialogues, has this weight in the loss.",
    )
    entropy: NonNegativeFloat = Field(default=0.0, description="The entropy bonus has this weight.")
    final_entropy: NonNegativeFloat | None = Field(
        default=None, description="That weight moves linearly to this, over an iteration or an online run."
    )
    learning_rate: NonNegativeFloat = Field(default=2e-5, description="AdamW starts at this learning rate.")
    muon_rate: NonNegativeFloat = Field(
        default=0.0, description="Above 0, Muon trains the layers' matrices at this rate, and AdamW only the rest."
    )
    learning_rate_decay: Share = Field(
        default=0.0, description="This share of the learning rate is gone by the end, linearly."
    )
    max_grad_norm: PositiveFloat = Field(
        default=1.0, description="A gradient with a larger norm is scaled down to this."
    )
    turns_per_step: PositiveInt = Field(
        default=128, description="An optimizer step takes whole episodes until it has this many turns."
    )
    epochs: PositiveInt = Field(default=1, description="Each game is trained on this many times.")
    callbacks: list[Function] = Field(
        default_factory=list,
        description="These functions are called with each finished `Step`, and may stop the run. Also `--callback`.",
    )


class CriticSettings(Section):
    """These steer the `critic` baseline of ArCHer."""

    width: PositiveInt = Field(default=256, description="Each head's hidden layer has this many units.")
    learning_rate: PositiveFloat = Field(default=1e-3, description="The heads learn at this rate.")
    replays: PositiveInt = Field(
        default=16, description="For each new turn, this many are drawn from the replay buffer."
    )
    batch: PositiveInt = Field(default=256, description="A step of the heads takes this many turns.")
    memory: PositiveInt = Field(default=20_000, description="The replay buffer holds this many turns.")
    target_rate: float = Field(
        default=0.1, gt=0, le=1, description="In a step, the target heads follow by this share of the way."
    )


class OnlineSettings(Section):
    """These steer `--online` training, which plays new games for every step."""

    steps: PositiveInt = Field(default=100, description="Training takes this many steps.")
    tokens: PositiveInt | None = Field(
        default=None, description="Training stops after this many generated tokens instead."
    )
    games: PositiveInt = Field(default=64, description="Each step plays this many games.")
    lag: int = Field(
        default=0,
        ge=0,
        le=1,
        description="With 1, a step's games are played by the weights of the step before. A vLLM server or Ray's "
        "workers then play them during that step's update, if they have devices of their own.",
    )
    baseline_momentum: Share = Field(
        default=0.9, description="The `role` baseline's moving average keeps this share of its past at each step."
    )
    validate_every: NonNegativeInt = Field(
        default=20, description="The policy is validated after every so many steps, and with 0 never."
    )
    validation_games: PositiveInt = Field(
        default=64, description="A validation plays this many games for each matchup."
    )
    partner: str = Field(
        default="eval",
        description="Validation is played with the `sft` policy, with a script of this name, or with whoever "
        "`eval` meets, who is then no stranger.",
    )
    keep: Literal["best", "last"] = Field(
        default="best", description="The checkpoint is the `best` by validation, or the `last`."
    )
    record_every: NonNegativeInt = Field(
        default=10, description="The games of every so many steps are kept, and with 0 none."
    )


class LeagueSettings(Section):
    """These give shares of the online games to past and rival versions of the policy."""

    snapshot_share: Share = Field(
        default=0.0,
        description="This share of the instances is played with a past snapshot. `--league` sets 0.3, and "
        "`play.scripted_share` 0.2.",
    )
    snapshot_every: PositiveInt = Field(default=10, description="A snapshot is taken after every so many steps.")
    snapshots: PositiveInt = Field(default=8, description="At most this many snapshots are kept.")
    exploiter_share: Share = Field(
        default=0.0, description="This share of the instances is played against an exploiter. `--league` sets 0.15."
    )
    exploiter_every: PositiveInt = Field(
        default=40, description="A new exploiter is trained after every so many steps."
    )
    exploiter_steps: PositiveInt = Field(default=10, description="Each exploiter is trained for this many steps.")


class ArenaSettings(Section):
    """These apply to arena files."""

    keep_backends: bool = Field(default=False, description="Seat a ChatArena file's own backends instead of MODEL.")


class BoardSettings(Section):
    """These apply to the games of PettingZoo, OpenSpiel and TextArena."""

    max_moves: PositiveInt = Field(default=300, description="A game ends after this many moves.")


class Sweep(Section):
    """One GAMABench game is played once for each of these sets of parameters."""

    game: str
    params: list[dict[str, Any]]


class HarnessSettings(Section):
    """These steer `eval MODEL lm-eval:TASKS`, which runs EleutherAI's lm-evaluation-harness."""

    limit: PositiveInt | None = Field(default=None, description="Only the first so many questions of a task are asked.")
    shots: NonNegativeInt | None = Field(
        default=None, description="A prompt has this many examples, by default as many as its task says."
    )
    chat_template: bool = Field(
        default=True, description="Put the prompts in the model's chat template, if it has one."
    )
    batch_size: PositiveInt = Field(default=8, description="The model reads this many prompts at a time.")
    tasks_folder: Path | None = Field(default=None, description="The harness also looks for tasks in this folder.")


class EvolveSettings(Section):
    """These steer `evolve`, in which a model breeds programs."""

    generations: PositiveInt = Field(default=5, description="The search has so many generations. Also `--generations`.")
    children: PositiveInt = Field(default=16, description="Each asks for this many programs. Also `--children`.")
    parents: PositiveInt = Field(default=2, description="A prompt shows this many parents.")
    population: PositiveInt = Field(default=4, description="Parents are drawn from so many of the fittest programs.")
    temperature: PositiveFloat = Field(default=0.8, description="The model writes at this temperature.")
    batch: PositiveInt = Field(default=16, description="It is asked for this many programs at a time.")
    tune: bool = Field(
        default=False, description="Between generations, fine-tune the model on its good children. Also `--tune`."
    )
    trials: PositiveInt = Field(default=2, description="A program's fitness is its mean over this many seeds.")
    fresh_trials: PositiveInt = Field(default=10, description="The winners are scored again on this many new seeds.")
    steps: PositiveInt = Field(default=10_000, description="In `cartpole`, an agent learns for this many steps.")
    seconds: PositiveFloat = Field(default=60, description="A program fails if one trial takes longer than this.")
    memory_mb: PositiveInt = Field(default=2048, description="It fails if it asks for more memory than this.")
    jobs: PositiveInt | None = Field(
        default=None, description="This many programs are scored at once, by default one for each core."
    )


class BenchSettings(Section):
    """These steer evaluation on GAMABench."""

    games: list[str] | None = Field(
        default=None, min_length=1, description="Only these games are played, by default all eight."
    )
    runs: PositiveInt = Field(default=5, description="Each game is played this many times.")
    temperature: NonNegativeFloat = Field(default=1.0, description="The model samples at this temperature.")
    tries: PositiveInt = Field(
        default=3, description="A seat has this many tries at a usable reply, before a random move is played for it."
    )
    sweeps: list[Sweep] = Field(
        default_factory=list,
        description="Each of these has a `game` and a list of `params`, which are played instead of the defaults.",
    )


class EndpointSettings(Section):
    """These apply to players behind an OpenAI-compatible API."""

    key_variable: str = Field(
        default="OPENAI_API_KEY", pattern=r"^[A-Z][A-Z0-9_]*$", description="This environment variable holds the key."
    )
    reply_tokens: PositiveInt | None = Field(
        default=None,
        description="A reply, with any hidden reasoning, has at most this many tokens: by default `chat.reply_tokens`.",
    )
    concurrency: PositiveInt = Field(default=8, description="This many requests are made at once.")
    timeout: PositiveFloat = Field(default=120, description="A request is given up after this many seconds.")
    retries: NonNegativeInt = Field(
        default=6,
        description="A request that fails for a passing reason is tried again this many times, with growing waits.",
    )


class EvalSettings(Section):
    """These steer evaluation on held-out games."""

    games: PositiveInt = Field(default=200, description="Each matchup plays this many games.")
    split: Literal["validation", "test"] = Field(
        default="test",
        description="The instances are those for `test`, or for `validation`, which is the one to tune on.",
    )
    temperature: NonNegativeFloat = Field(
        default=1.0, description="Checkpoints sample at this temperature, and 0 is greedy."
    )
    partner: str = Field(
        default="scripted",
        description="This scripted player joins. `scripted` is the game's first, and in a matrix game all of them.",
    )
    partner_games: NonNegativeInt | None = Field(
        default=None, description="Only this many of the games are played with it."
    )
    cross_games: NonNegativeInt = Field(
        default=32, description="Each pair of checkpoints plays this many instances, and 0 skips cross-play."
    )
    exact: bool = Field(
        default=False,
        description="In a small OpenSpiel game with `chat.legal_only`, also compute the exact exploitability.",
    )
    exploit_steps: PositiveInt = Field(
        default=50, description="`--exploit` trains a best response for this many steps."
    )
