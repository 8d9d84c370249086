"""Carries out a plan: checks it, sets aside what is to be redone, stores the settings, and runs the stages."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from foresight.config.schema import Config
from foresight.planning.resources import check_resources, works_of
from foresight.runtime import ranks
from foresight.stages.common.run import Run
from foresight.workflow.placement import check
from foresight.workflow.redo import redo, to_redo
from foresight.workflow.runner import execute
from foresight.workflow.stage import Stage, in_order

Goal = TypeVar("Goal")


@dataclass(frozen=True)
class Plan(Generic[Goal]):
    """What one command is to make."""

    goal: Goal  # from which the command reads its results
    goals: Sequence[Stage]
    config: Config
    run: Run | None = None  # if a local model takes part
    store_settings: Callable[[Sequence[Stage]], None] = lambda _: None  # given the stages that are to be made
    sources: Mapping[str, str] = field(default_factory=dict)  # of the settings, where there is no run

    @property
    def stages(self) -> list[Stage]:
        """The goals and all that they need, in order."""
        return in_order(self.goals)


def check_plan(plan: Plan[Goal], redone: Sequence[Stage] = ()) -> list[Stage]:
    """Returns the stages that have yet to run, and refuses what can be known to fail. It changes nothing."""
    to_do = check(plan.stages, [stage.folder for stage in redone])
    if plan.run and to_do:
        check_resources(plan.run, works_of(to_do))
    return to_do


def carry_out(make_plan: Callable[[], Plan[Goal]], command: Callable[[], int], redo_names: Sequence[str] = ()) -> Goal:
    """Makes a plan's stages here, or in new processes that each call `command`, which must make the same plan."""
    plan = make_plan()
    stages, runtime = plan.stages, plan.config.runtime
    redone = to_redo(stages, redo_names) if ranks.is_first() else []
    to_do = check_plan(plan, redone) if ranks.is_first() else []
    with_model = bool(plan.run or any(stage.plays for stage in stages))
    launches = with_model and bool(to_do or "RANK" in os.environ) and _must_launch(plan, to_do)
    if redone:
        redo(stages, redone, redo_names)
    if to_do:
        plan.store_settings(to_do)
    if redo_names:  # what has been set aside frees its place, so the plan may differ now
        with ranks.together():
            ranks.gather(None)
        plan = make_plan()
    if launches:
        from foresight.hardware.launch import launch

        launch(command, runtime)
    else:
        execute(plan.stages, plan.config)
    return plan.goal


def _must_launch(plan: Plan[Goal], to_do: Sequence[Stage]) -> bool:
    """Tells whether processes have yet to be started. One that a launcher has started joins the others here."""
    from foresight.hardware.devices import pick_device
    from foresight.hardware.launch import must_launch, process_count
    from foresight.rollout.engines.cluster import worker_shape

    runtime = plan.config.runtime
    if must_launch(runtime) and any(stage.is_shared(runtime) for stage in to_do):
        return True
    if plan.run and to_do and runtime.workers:
        worker_shape(runtime)
    if "RANK" in os.environ:
        process_count(runtime)
        ranks.join(pick_device(runtime).type == "cpu")
    return False
