"""Held-out games with a fixed panel, which shows what self-play would hide, and of each player with every other."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

from openskill.models import PlackettLuce

from foresight.config.settings import EvalSettings
from foresight.episode import UNSCORED, Episode, Instance
from foresight.evaluation.results import figure
from foresight.games import Game, Task
from foresight.io import Record
from foresight.rollout.lineup import LEARNER, TARGET, draw
from foresight.rollout.play import Match
from foresight.rollout.players.base import Player
from foresight.rollout.players.scripted import DEFAULT_SCRIPT, ScriptedPlayer, find_script, is_users_player, script_name
from foresight.runtime import notice_once
from foresight.seeds import derive_seed

SFT, UNTRAINED = "sft", "base"
CROSS_PLAY = "cross-play"


def held_out_games(task: Task, instances: Sequence[Instance], games: int, seed: int) -> list[tuple[Instance, int]]:
    """Draws instances with their game seeds. Every checkpoint meets the same ones, with the same random numbers."""
    chosen = draw(task, instances, games * len(task.games), Random(derive_seed(seed, "eval")))
    # Numbered instances differ by their seeds alone, so the other splits must not have the test split's.
    apart = [[one.key] if one.key.startswith(("train-", "validation-")) else [] for one in chosen]
    return [(instance, derive_seed(seed, "eval", i, *apart[i])) for i, instance in enumerate(chosen)]


def seatings(task: Task, game: str, player: str, other: str) -> dict[str, dict[str, str]]:
    """Seats `player` in each role that is worth telling apart, with `other` in the rest."""
    roles = task.roles(game)
    distinct = roles[:1] if task.rules[game].symmetric else roles
    return {role: dict.fromkeys(roles, other) | {role: player} for role in distinct}


def duels(task: Task, instances: Sequence[Instance], games: int, seed: int) -> list[Match]:
    """Lists held-out games of the learner against the target of a best response, in each role."""
    return [
        Match(f"{board}-{role}", instance, game_seed, seats, LEARNER)
        for board, (instance, game_seed) in enumerate(held_out_games(task, instances, games, seed))
        for role, seats in seatings(task, instance.game, LEARNER, TARGET).items()
    ]


def rivalries(task: Task) -> list[str]:
    """Names the task's games that are not cooperative, in which evaluation also plays against SFT."""
    return [game.name for game in task.games if not game.cooperative]


def partner_names(game: type[Game[Any]], settings: EvalSettings) -> list[str]:
    """Names the scripted players that evaluation meets in this game."""
    if is_users_player(settings.partner):
        return [settings.partner]
    if not game.scripts or find_script([game], settings.partner) == DEFAULT_SCRIPT:
        return game.panel()
    return [script_name(game, settings.partner)]


def partners(task: Task, settings: EvalSettings) -> dict[str, Player]:
    """Returns the scripted players that evaluation meets in any of the task's games."""
    return {name: ScriptedPlayer(name) for game in task.games for name in partner_names(game, settings)}


def panel_matches(
    task: Task, instances: Sequence[Instance], settings: EvalSettings, seed: int, sft: Collection[str], rival: str = SFT
) -> list[Match]:
    """Lists the games in self-play and with the scripts, and with the player `rival` in the games named in `sft`."""
    matches, unscripted = [], Counter[str]()
    for i, (instance, game_seed) in enumerate(held_out_games(task, instances, settings.games, seed)):
        game = task.rules[instance.game]
        others = [rival] if game.name in sft else []
        if not (is_users_player(settings.partner) or task.start(instance, game_seed).scriptable):
            unscripted[game.name] += bool(game.scripts)
        elif settings.partner_games is None or i < settings.partner_games * len(task.games):
            others += partner_names(game, settings)
        is_alone = len(task.roles(game.name)) == 1
        tables = {} if game.zero_sum and not is_alone else {"self": dict.fromkeys(task.roles(game.name), LEARNER)}
        for other in () if is_alone else others:  # `--seat` may leave none of them a seat
            tables |= {f"{role}-{other}": seats for role, seats in seatings(task, game.name, LEARNER, other).items()}
        matches += [Match(f"{i}-{name}", instance, game_seed, seats, LEARNER) for name, seats in tables.items()]
    for name, count in (+unscripted).items():
        notice_once(f"The scripts cannot play {count} of the {settings.games} games of {name}, and sit those out.")
    return matches


def cross_matches(task: Task, boards: Sequence[tuple[Instance, int]], one: str, other: str) -> list[Match]:
    """Seats each of the two players in each role, on every board."""
    return [
        Match(f"{board}/{role}/{side}", instance, seed, seats)
        for board, (instance, seed) in enumerate(boards)
        for side, pair in enumerate(dict.fromkeys([(one, other), (other, one)]))
        for role, seats in seatings(task, instance.game, *pair).items()
    ]


@dataclass(frozen=True)
class Showing:
    """How one player did in one seat."""

    game: str
    board: str
    key: str
    role: str
    player: str
    other: str
    reward: float


def showings(task: Task, episodes: Iterable[Episode], pair: Collection[str]) -> Iterator[Showing]:
    """Yields a showing for each game of `cross_matches` between the two players of `pair`."""
    for episode in (episode for episode in episodes if episode.outcome != UNSCORED):
        board, _, role = episode.id.rpartition("/")[0].partition("/")
        seats, game = {seat.role: seat.player for seat in episode.seats}, episode.instance.game
        player = seats[role]
        other = next((name for name in pair if name != player), player)
        reward = task.game_of(episode).score(episode, role)
        yield Showing(game, board, episode.instance.key, role, player, other, reward)


def cross_table(shown: Sequence[Showing]) -> list[Record]:
    """Returns each player's reward with each other, over the roles."""
    cells: dict[tuple[str, str, str], list[tuple[float, str]]] = defaultdict(list)
    for one in shown:
        cells[one.game, one.player, one.other].append((one.reward, one.key))
    return [
        {"checkpoint": player, "other": other} | figure(game, CROSS_PLAY, "reward", pairs)
        for (game, player, other), pairs in cells.items()
    ]


def ratings(shown: Sequence[Showing], seed: int) -> list[Record]:
    """Players who had the same seat on the same board with the same other player are ranked by their rewards.

    As in duplicate bridge, this needs no winner, so it also suits shared rewards and unequal roles.
    """
    model = PlackettLuce(tau=0.0)  # the players do not change
    heats: dict[tuple[str, str, str, str], list[Showing]] = defaultdict(list)
    for one in shown:
        heats[one.game, one.board, one.role, one.other].append(one)
    rating = {(one.game, one.player): model.rating() for one in shown}
    for heat in Random(seed).sample([heats[key] for key in sorted(heats)], len(heats)):
        ranks = [float(sum(rival.reward > one.reward for rival in heat)) for one in heat]
        if len(heat) > 1:
            rated = model.rate([[rating[one.game, one.player]] for one in heat], ranks=ranks)
            rating.update({(one.game, one.player): team[0] for one, team in zip(heat, rated, strict=True)})
    return [
        {"checkpoint": player, "game": game, "matchup": CROSS_PLAY, "metric": "rating", "mean": skill.mu}
        | {"low": skill.mu - 1.96 * skill.sigma, "high": skill.mu + 1.96 * skill.sigma}
        for (game, player), skill in rating.items()
    ]
