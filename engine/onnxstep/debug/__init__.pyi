from .breakpoints import Breakpoint as Breakpoint, Check as Check, Trigger as Trigger
from .cursor import Cursor as Cursor
from .edits import Described as Described
from .effects import output_change as output_change
from .expressions import Expression as Expression
from .hosting import Host as Host
from .persistence import (
    MissingModelError as MissingModelError,
    ReplacedModelError as ReplacedModelError,
    can_be_saved as can_be_saved,
    is_saved_on as is_saved_on,
)
from .saved import SUFFIX as SUFFIX, is_saved_session as is_saved_session
from .session import Session as Session, SessionHandle as SessionHandle
