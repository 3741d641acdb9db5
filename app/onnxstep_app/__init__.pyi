from .showing import show as show
from .tabs import tab as tab
