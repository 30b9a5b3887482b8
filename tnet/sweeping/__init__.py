"""Writing a sweep algorithm: the rule, its steps, schedules and environments."""

from tnet.contraction.operands import tag_bra
from tnet.contraction.tensors import ScaledTensor, contract_tensors
from tnet.convergence import Status, has_stalled
from tnet.environments.braket import tag_middle
from tnet.environments.cache import MessageCache
from tnet.linalg.scaled import Rescaling
from tnet.rewrites.expansion import expand_basis
from tnet.sweeping.context import SweepContext
from tnet.sweeping.rules import Factors, Split, SweepRecord, SweepSettings
from tnet.sweeping.schedules import Move, Schedule, build_schedule
from tnet.sweeping.steps import EffectiveOperator

__all__ = [
    "EffectiveOperator",
    "Factors",
    "MessageCache",
    "Move",
    "Rescaling",
    "ScaledTensor",
    "Schedule",
    "Split",
    "Status",
    "SweepContext",
    "SweepRecord",
    "SweepSettings",
    "build_schedule",
    "contract_tensors",
    "expand_basis",
    "has_stalled",
    "tag_bra",
    "tag_middle",
]
