from .examples import Examples as Examples
from .metrics.boxes import Boxes as Boxes
from .metrics.goal import (
    METRICS as METRICS,
    Goal as Goal,
    goal_of as goal_of,
)
