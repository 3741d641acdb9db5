from .examples import Examples as Examples
from .metrics.boxes import Boxes as Boxes
from .metrics.goal import (
    DEFAULT_TARGET_DB as DEFAULT_TARGET_DB,
    METRICS as METRICS,
    Goal as Goal,
    Measured as Measured,
    goal_of as goal_of,
)
