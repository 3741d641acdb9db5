from .building import calls_of as calls_of, program_of as program_of, script_of as script_of
from .generation import Choice as Choice, Generation as Generation, candidates as candidates
from .options import Calls as Calls
from .progress import generated as generated, results_so_far as results_so_far
from .stream import Stream as Stream
