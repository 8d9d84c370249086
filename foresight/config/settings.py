"""Typed settings, one section for each part of the pipeline. A game's own section is beside its rules."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, TypeAlias, TypeVar

import pydantic
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from foresight.io import Section, setting
from foresight.runtime import short_name

T = TypeVar("T")
Share = Annotated[float, Field(ge=0, le=1)]
Tracker = Literal["tensorboard", "aim", "wandb", "trackio"]
Norms = Literal["exact", "own-tokens", "logits", "probes"]
_ENGINES = r"^(auto|transformers|vllm|https?://[^@?\s]+)$"
Function = Annotated[str | Callable[..., Any], pydantic.PlainSerializer(short_name)]
"""A user's function, or where to find it: `file.py:name` or `module:name`."""


def _each_game(value: Any, validate: Callable[[Any], Any]) -> Any:
    return {game: validate(own) for game, own in value.items()} if isinstance(value, dict) else validate(value)


BY_GAME = pydantic.WrapValidator(_each_game)
if TYPE_CHECKING:
    ByGame: TypeAlias = T | dict[str, T]
else:  # pydantic would report every mistake twice for a union
    ByGame = Annotated[T, BY_GAME, pydantic.PlainSerializer(lambda value: value)]


def for_game(value: ByGame[T], game: str) -> T:
    """Reads a setting that holds one value or, in a mix, a value for each game."""
    return value.get(game, next(iter(value.values()))) if isinstance(value, dict) else value  # a row has no game


def _part_name(written: object) -> str:
    """Reads a built-in name in any letter case, and the usual words for nothing as `none`."""
    name = str(written).strip()
    if ":" in name:
        return name
    return "none" if name.casefold() in ("null", "no", "off", "false") else name.casefold()


PartName = Annotated[str, pydantic.BeforeValidator(_part_name)]


class RuntimeSettings(Section):
    """How the work is done, not what is done. They may change between a stop and a resume."""

    device: str = setting("auto", "`cpu`, `cuda`, `cuda:N` or `mps`.", pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")
    precision: Literal["auto", "float32", "bfloat16"] = setting("auto", "`auto` is bfloat16 on a GPU that has it.")
    cpu_bfloat16: bool = setting(False, "With LoRA, `auto` is bfloat16 also on a CPU that has it natively.")
    four_bit: bool = setting(False, "Load the base weights in 4 bits (NF4).")
    fast_paths: bool = setting(True, "Use our packed attention and sampler, rather than transformers' own.")
    gradient_checkpointing: bool | Literal["auto"] = setting(
        False, "Recompute activations in the backward pass, to save memory. `auto` does so where a pack needs it."
    )
    pack_tokens: PositiveInt = setting(2048, "Maximum tokens per forward pass, unless a single row is longer.")
    parallel_games: PositiveInt = setting(64, "Two-seat games played at once. Larger games count for more.")
    save_seconds: NonNegativeFloat = setting(60, "Seconds between training checkpoints.")
    engine: str = setting("auto", "`transformers`, `vllm`, or a vLLM server's URL. Also `--engine`.", pattern=_ENGINES)
    vllm_memory: float | None = setting(
        None, "Share of GPU memory that vLLM takes; default: 0.85, or 0.5 beside another model.", gt=0, lt=1
    )
    vllm_games: PositiveInt = setting(512, "Replaces `parallel_games` with vLLM on a GPU, which fits its own cache.")
    processes: PositiveInt | None = setting(None, "Data-parallel processes; default: one per GPU. Also `--processes`.")
    deepspeed: Literal["zero2", "zero3"] | None = setting(None, "Shard with `zero2` or `zero3`. Also `--deepspeed`.")
    offload: bool = setting(False, "Keep DeepSpeed's shards on the CPU. Also `--offload`.")
    workers: PositiveInt | Literal["all"] | None = setting(None, "Ray samplers, or `all`. Also `--distribute`.")
    check_memory: bool = setting(True, "Refuse a run that clearly cannot fit in memory.")
    check_end_token: bool = setting(True, "Refuse an adapter for a model whose end token looks untrained.")
    trackers: tuple[Tracker, ...] = setting((), "Log to `tensorboard`, `aim`, `wandb` or `trackio`. Also `--tracker`.")
    tracker_project: str = setting("foresight", "The trackers' project name.", min_length=1)
    tracker_run: str | None = setting(None, "Prefix of the trackers' run names; default: `MODEL/TASK`.")

    @property
    def samples_elsewhere(self) -> bool:
        """Whether Ray workers or a server sample the replies, so that one process is enough to ask them."""
        return bool(self.workers) or "://" in self.engine

    def vllm_share(self, alone: bool) -> float:
        """Returns vLLM's share of a card that it has alone, or else beside a trainer or another player."""
        return self.vllm_memory or (0.85 if alone else 0.5)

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
    """How a game becomes a chat with the model."""

    context: PositiveInt = setting(16384, "Maximum tokens in a seat's chat, capped by the model's context length.")
    reply_tokens: PositiveInt | None = setting(None, "Maximum tokens per reply; default: the game's own limit.")
    thinking: bool = setting(False, "Let reasoning models think before they reply.")
    legal_only: bool = setting(False, "Constrain a local model's decoding to the legal replies, if they are listed.")

    @model_validator(mode="after")
    def _room_to_think(self) -> Self:
        if self.thinking and self.legal_only:
            raise ValueError("chat.legal_only leaves no room for chat.thinking; switch one off")
        return self


class TinySettings(Section):
    """Architecture and pre-training of `tiny`, the small model that is made from the task's own dialogues."""

    layers: PositiveInt = setting(3, "Transformer layers.")
    width: int = setting(96, "Hidden size, a multiple of 32.", ge=32, multiple_of=32)
    vocabulary: int = setting(2048, "Maximum vocabulary size.", ge=300)
    phrases: bool = setting(False, "Let a token span all the words of a clause.")
    names: bool = setting(False, "With `phrases`, give the instances' words, such as features, tokens of their own.")
    steps: PositiveInt = setting(600, "Optimizer steps of pre-training.")
    dialogues_per_step: PositiveInt = setting(16, "Batch size of pre-training, in dialogues.")
    learning_rate: PositiveFloat = setting(3e-3, "Peak learning rate of pre-training.")


class DataSettings(Section):
    """The instances of each split, and the dialogues that SFT imitates."""

    train: PositiveInt = setting(4000, "Maximum training instances per game.")
    validation: PositiveInt = setting(200, "Maximum validation instances per game.")
    test: PositiveInt = setting(200, "Maximum test instances per game.")
    dialogues: NonNegativeInt = setting(1000, "Games that the teacher plays.")
    teacher: ByGame[str] = setting("auto", "Who plays them. `auto` is MODEL from 3B parameters on, or else a script.")
    temperature: PositiveFloat = setting(0.8, "Sampling temperature of a model that teaches or rewords.")
    reworder: str | None = setting(None, "A model that paraphrases each line of the dialogues.")
    files: list[Path] = setting([], "Files of further games or rows to imitate.")


class SftSettings(Section):
    """Supervised fine-tuning (SFT) on the teacher's dialogues."""

    lora_rank: NonNegativeInt = setting(16, "LoRA rank; 0 trains all weights. RL keeps the form that SFT had.")
    learning_rate: NonNegativeFloat = setting(1e-4, "Peak learning rate, between a warm-up and a linear decay.")
    muon_rate: NonNegativeFloat = setting(0.0, "Muon's peak learning rate for the layers' matrices; 0 uses AdamW.")
    epochs: PositiveInt = setting(1, "Passes over the dialogues.")
    dialogues_per_step: PositiveInt = setting(16, "Batch size, in dialogues.")
    kl: NonNegativeFloat = setting(0.0, "Weight of the KL penalty to the base model.")
    listening: NonNegativeInt = setting(0, "Weight of also naming the game's secret at each of a hearer's turns.")
    winners_only: bool = setting(False, "Imitate only seats with a positive reward.")
    instructions: Path | None = setting(None, "A file of general instruction rows to mix in.")


class PlaySettings(Section):
    """Which games are played for RL, and with which partners."""

    games: NonNegativeInt = setting(256, "Games per offline iteration.")
    plays: PositiveInt = setting(4, "Group size: games per instance.")
    siblings: NonNegativeInt = setting(0, "More replies to draw and play out at each of the learner's turns.")
    temperature: PositiveFloat = setting(1.0, "The policy's sampling temperature.")
    scripted_share: ByGame[Share] = setting(0.0, "Share of the instances that is played with a script.")
    scripts: ByGame[Annotated[list[str], Field(min_length=1)]] = setting(["scripted"], "Those that split that share.")
    frozen_share: ByGame[Share] = setting(0.0, "Share of the other instances that is played with the frozen partner.")
    roles: list[str] = setting([], "The roles to train; default: all. The frozen partner takes the others.")
    levels: list[str] = setting([], "Roles to train in each equal part of the run, as in `[speaker, listener, all]`.")

    @property
    def has_frozen(self) -> bool:
        """Whether the frozen partner may have a seat."""
        shares = self.frozen_share.values() if isinstance(self.frozen_share, dict) else [self.frozen_share]
        return any([*shares, self.roles, self.levels])


class Judged(Section):
    """A section whose games a judge can score."""

    judge: str | None = setting(None, "A model or an endpoint that scores each seat from 0 to 1, by the `rubric`.")
    rubric: str | None = setting(None, "What that judge is to look for.")

    @model_validator(mode="after")
    def _both_or_neither(self) -> Self:
        if (self.judge is None) != (self.rubric is None):
            raise ValueError("`judge` and `rubric` go together; set both")
        return self


class RewardSettings(Judged):
    """From a game's payoffs to the returns that RL learns from."""

    judge_weight: float = setting(1.0, "A seat's reward gains this times its score.")
    decay: ByGame[Annotated[float, Field(gt=0, le=1)] | None] = setting(None, "Discount per round; default: by game.")
    scale_returns: bool = setting(False, "Scale a seat's returns so that they add up to its reward.")
    winners_only: bool = setting(False, "Train only on seats to which the game paid more than 0.")
    balance_roles: bool = setting(False, "Weight turns so that each role has the same total.")
    files: list[Path] = setting([], "Files of episodes, games or rows that join the first iteration's trainset.")
    shaping: list[Function] = setting([], "Functions `(episode, role, reward) -> reward`, each as `file.py:name`.")


class ForesightSettings(Section):
    """The foresight term F, which credits a turn with its effect on the counterpart."""

    term: PartName = setting("none", "`none`, `reply`, `align`, `reciprocity`, `lola`, `belief` or `file.py:Name`.")
    signal: Literal["advantages", "returns"] = setting("advantages", "What A is in F: `advantages` or `returns`.")
    eta: NonNegativeFloat = setting(0.3, "Weight of F. `align`, `lola` and `belief` set 1, and `reciprocity` 6.")
    form: Literal["rescaled", "published"] = setting("rescaled", "F is `rescaled` and clipped, or raw as `published`.")
    norms: Norms = setting("exact", "FoPO's gradient norms: `exact`, or from `own-tokens`, `logits` or `probes`.")
    probes: PositiveInt = setting(4, "Random directions per step, with `norms=probes`.")


class TrainSettings(Section):
    """The policy update of every algorithm."""

    baseline: PartName = setting("role", "`none`, `role`, `group`, `team`, `sibling`, `branch`, `critic` or your own.")
    per_role: bool = setting(False, "Give each role an adapter of its own, or without LoRA all the weights.")
    branches: PositiveInt = setting(2, "Play-outs from before each turn, for the `branch` baseline.")
    group_deviation: bool = setting(False, "Divide the `group` baseline's advantages by the group's deviation.")
    turn_weight: Literal["tokens", "one"] = setting("tokens", "A turn's weight in the loss: its `tokens`, or `one`.")
    clip: PositiveFloat = setting(0.2, "PPO's clip range for a turn's probability ratio.")
    clip_per_token: bool = setting(False, "Clip each token's ratio instead of the turn's.")
    importance_cap: float = setting(2.0, "Cap on the importance weight that corrects the sampler's rounding.", ge=1)
    beta: NonNegativeFloat = setting(0.02, "Weight of the KL penalty to the reference policy.")
    anchor_rate: Share = setting(0.0, "Rate at which the reference follows the policy, per step. 0 keeps it fixed.")
    listening: NonNegativeFloat = setting(0.0, "Weight of the listening loss, on naming the game's secret.")
    hold: NonNegativeFloat = setting(0.0, "Weight of the KL penalty to the frozen partner, in untrained roles.")
    sft_mix: NonNegativeFloat = setting(0.0, "Weight of cross-entropy on the instruction rows, or else on SFT's data.")
    entropy: NonNegativeFloat = setting(0.0, "Weight of the entropy bonus.")
    final_entropy: NonNegativeFloat | None = setting(None, "Its weight at the end of an iteration or an online run.")
    learning_rate: NonNegativeFloat = setting(2e-5, "AdamW's initial learning rate.")
    muon_rate: NonNegativeFloat = setting(0.0, "Muon's learning rate for the layers' matrices; 0 uses AdamW.")
    learning_rate_decay: Share = setting(0.0, "Share of the rate that decays over each iteration, or an online run.")
    max_grad_norm: PositiveFloat = setting(1.0, "Gradient clipping threshold.")
    turns_per_step: PositiveInt = setting(128, "Batch size, in turns, rounded up to whole episodes.")
    epochs: PositiveInt = setting(1, "Passes over each batch of games.")
    callbacks: list[Function] = setting([], "Functions to call with each finished `Step`. Also `--callback`.")


class CriticSettings(Section):
    """ArCHer's `critic` baseline."""

    width: PositiveInt = setting(256, "Hidden units per head.")
    learning_rate: PositiveFloat = setting(1e-3, "The heads' learning rate.")
    replays: PositiveInt = setting(16, "Replay ratio: turns drawn from the buffer per new turn.")
    batch: PositiveInt = setting(256, "The heads' batch size, in turns.")
    memory: PositiveInt = setting(20_000, "Size of the replay buffer, in turns.")
    target_rate: float = setting(0.1, "Polyak rate of the target heads.", gt=0, le=1)


class OnlineSettings(Section):
    """`--online` training, which plays new games for every step."""

    steps: PositiveInt = setting(100, "Training steps.")
    tokens: PositiveInt | None = setting(None, "A budget of generated tokens, in place of `steps`.")
    games: PositiveInt = setting(64, "Games per step.")
    lag: int = setting(0, "With 1, the previous step's weights play, so play can overlap the update.", ge=0, le=1)
    baseline_momentum: Share = setting(0.9, "Momentum of the `role` baseline's moving average.")
    validate_every: NonNegativeInt = setting(20, "Steps between validations; 0 never validates.")
    validation_games: PositiveInt = setting(64, "Validation games per matchup.")
    partner: str = setting("sft", "Validation's partner: `sft`, a script, or `eval`'s, who is then no stranger.")
    keep: Literal["best", "last"] = setting("best", "The checkpoint is the `best` by validation, or the `last`.")
    record_every: NonNegativeInt = setting(10, "Steps between saved batches of games; 0 saves none.")


class LeagueSettings(Section):
    """Online games against past and rival versions of the policy."""

    snapshot_share: Share = setting(0.0, "Share of the instances played with a past snapshot. `--league` sets 0.3.")
    snapshot_every: PositiveInt = setting(10, "Steps between snapshots.")
    snapshots: PositiveInt = setting(8, "Maximum snapshots kept.")
    exploiter_share: Share = setting(0.0, "Share of the instances played with an exploiter. `--league` sets 0.15.")
    exploiter_every: PositiveInt = setting(40, "Steps between new exploiters.")
    exploiter_steps: PositiveInt = setting(10, "Training steps per exploiter.")


class ArenaSettings(Section):
    """Arena files."""

    keep_backends: bool = setting(False, "Seat a ChatArena file's own backends instead of MODEL.")


class BoardSettings(Section):
    """The games of PettingZoo, OpenSpiel and TextArena."""

    max_moves: PositiveInt = setting(300, "Maximum moves per game.")


class Sweep(Section):
    """One GAMABench game, played once for each set of parameters."""

    game: str
    params: list[dict[str, Any]]


class HarnessSettings(Section):
    """`eval MODEL lm-eval:TASKS`, which runs EleutherAI's lm-evaluation-harness."""

    limit: PositiveInt | None = setting(None, "Maximum questions per task.")
    shots: NonNegativeInt | None = setting(None, "Few-shot examples per prompt; default: the task's own number.")
    chat_template: bool = setting(True, "Apply the model's chat template, if it has one.")
    batch_size: PositiveInt = setting(8, "Prompts per batch.")
    tasks_folder: Path | None = setting(None, "A folder of further tasks.")


class EvolveSettings(Section):
    """`evolve`, in which a model breeds programs."""

    generations: PositiveInt = setting(5, "Generations. Also `--generations`.")
    children: PositiveInt = setting(16, "Programs per generation. Also `--children`.")
    parents: PositiveInt = setting(2, "Parents per prompt.")
    population: PositiveInt = setting(4, "Number of fittest programs from which parents are drawn.")
    temperature: PositiveFloat = setting(0.8, "The proposer's sampling temperature.")
    batch: PositiveInt = setting(16, "Programs per batch of requests.")
    tune: bool = setting(False, "Between generations, fine-tune the model on its good children. Also `--tune`.")
    trials: PositiveInt = setting(2, "Seeds over which a program's fitness is averaged.")
    fresh_trials: PositiveInt = setting(10, "New seeds on which the winners are scored again.")
    steps: PositiveInt = setting(10_000, "Training steps of an agent in `cartpole`.")
    seconds: PositiveFloat = setting(60, "Time limit per trial.")
    memory_mb: PositiveInt = setting(2048, "Memory limit per program.")
    jobs: PositiveInt | None = setting(None, "Programs scored at once; default: one per core.")


class BenchSettings(Section):
    """Evaluation on GAMABench."""

    games: list[str] | None = setting(None, "The games to play; default: all eight.", min_length=1)
    runs: PositiveInt = setting(5, "Runs per game.")
    temperature: NonNegativeFloat = setting(1.0, "Sampling temperature.")
    tries: PositiveInt = setting(3, "Tries at a usable reply, before a random move is played for the seat.")
    sweeps: list[Sweep] = setting([], "Each has a `game` and a list of `params` to play instead of the defaults.")


class EndpointSettings(Section):
    """Players behind an OpenAI-compatible API."""

    key_variable: str = setting("OPENAI_API_KEY", "Environment variable with the key.", pattern=r"^[A-Z][A-Z0-9_]*$")
    reply_tokens: PositiveInt | None = setting(None, "Replaces `chat.reply_tokens`, and includes hidden reasoning.")
    concurrency: PositiveInt = setting(8, "Maximum concurrent requests.")
    timeout: PositiveFloat = setting(120, "Request timeout, in seconds.")
    retries: NonNegativeInt = setting(6, "Retries after a transient failure, with exponential backoff.")


class LookaheadSettings(Section):
    """The search of a `lookahead:CHECKPOINT` player."""

    replies: int = setting(4, "Replies drawn at each turn.", ge=2)
    playouts: PositiveInt = setting(4, "Games played out after each of them.")


class EvalSettings(Judged):
    """Evaluation on held-out games."""

    games: PositiveInt = setting(200, "Games per matchup.")
    split: Literal["validation", "test"] = setting("test", "`test`, or `validation`, which is the one to tune on.")
    temperature: NonNegativeFloat = setting(1.0, "Sampling temperature; 0 is greedy.")
    partner: str = setting("scripted", "The script to meet. `scripted` is the game's first, or a matrix game's all.")
    partner_games: NonNegativeInt | None = setting(None, "Maximum games with that script.")
    cross_games: NonNegativeInt = setting(32, "Instances per pair of checkpoints; 0 skips cross-play.")
    exact: bool = setting(False, "In a small OpenSpiel game with `chat.legal_only`, compute exact exploitability.")
    exploit_steps: PositiveInt = setting(50, "Training steps of `--exploit`'s best response.")
    exploit_from: Literal["target", "sft"] = setting("target", "It starts as a copy of its `target`, or from `sft`.")
