from .building import program_of as program_of, script_of as script_of
from .generation import Generation as Generation
from .options import Calls as Calls
from .progress import generated as generated
