from . import backend as backend, testing as testing
from .api import read_inputs as read_inputs, run as run
from .checks.api import check as check
from .comparison.api import compare as compare
from .comparison.pytorch.recording import record_torch as record_torch
from .comparison.results import Comparison as Comparison
from .comparison.source import Source as Source
from .debug.session import Session as Session
from .debug.stop import Stop as Stop
from .errors import Error as Error
from .model.graph import Model as Model
from .model.loader import load as load
from .ops.registry import op as op
from .repairs.splicing.api import repair as repair
from .runtimes.own import runtime as runtime
