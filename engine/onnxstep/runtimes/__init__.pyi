from .adapter import Adapter as Adapter
from .adapters import RUNTIMES as RUNTIMES
