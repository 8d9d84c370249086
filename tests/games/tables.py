"""Play any task with players that are plain functions."""

from random import Random

from foresight.resolve.choices import Choices
from foresight.rollout.play import Match, play
from foresight.rollout.players.base import Player, Reply


class Function(Player):
    name = "function"

    def __init__(self, say):
        self.say = say

    def speak(self, asks):
        return [Reply(self.say(ask)) for ask in asks]


def task_of(spec, *assignments):
    return Choices(str(spec), preset="gpu", assignments=assignments).resolve()[1]


def start(spec, seed=0, *assignments):
    task = task_of(spec, *assignments)
    return task.start(task.games[0].instances(task.settings[task.name], "train", 1, Random(0))[0], seed)


def play_all(spec, say, games=1, *assignments):
    """`say` has every seat."""
    task = task_of(spec, *assignments)
    instances = task.games[0].instances(task.settings[task.name], "train", games, Random(0))
    seats = dict.fromkeys(task.all_roles(task.name), "function")
    return play(task, [Match(str(n), its, n, seats) for n, its in enumerate(instances)], {"function": Function(say)})


def scripted(ask):
    return next(iter(ask.game.scripts.values()))(ask.game, ask.role, Random(ask.seed))


def rewards(game):
    return [sum(payoff.reward for payoff in game.payoffs if payoff.role == role) for role in game.players]
