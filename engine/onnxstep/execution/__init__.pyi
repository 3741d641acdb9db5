from .address import (
    DONE as DONE,
    Address as Address,
    Call as Call,
    Hop as Hop,
    Location as Location,
    Order as Order,
    graphs as graphs,
    locate_node as locate_node,
    locate_tensor as locate_tensor,
)
from .failures import NodeError as NodeError
from .findings import Contradictions as Contradictions
from .history import type_of as type_of
from .machine import Machine as Machine
from .precision import Override as Override, Policy as Policy, as_policy as as_policy
from .precision.assignment import Assignment as Assignment
from .precision.constants import changed_constants as changed_constants
from .precision.operators import ignores_values as ignores_values
from .precision.overrides import fitted as fitted
from .precision.policy import TYPES as TYPES, parse_override as parse_override
from .precision.rounding import FLOATS as FLOATS
from .run import Run as Run, memory_budget as memory_budget
from .scenario import MAX_ITERATIONS as MAX_ITERATIONS, Scenario as Scenario
from .unrolled import Execution as Execution, call_of as call_of, site_of as site_of
