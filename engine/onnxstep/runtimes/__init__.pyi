from .adapter import Adapter as Adapter
from .adapters import RUNTIMES as RUNTIMES
from .settings import parse_options as parse_options
