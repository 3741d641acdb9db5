# A module for each result, since they all have their own `sections`.
from . import (
    calls as calls,
    card as card,
    checks as checks,
    comparison as comparison,
    profile as profile,
    repair as repair,
    study as study,
    sweep as sweep,
)
from .blocks import (
    SCALE as SCALE,
    Column as Column,
    Line as Line,
    Section as Section,
    Table as Table,
    figures as figures,
    lines as lines,
    plain_table as plain_table,
    text_of as text_of,
)
from .error_curve import (
    MARKED_CULPRITS as MARKED_CULPRITS,
    ErrorCurve as ErrorCurve,
    Point as Point,
    error_curve_of as error_curve_of,
    last_node as last_node,
    thinned as thinned,
)
from .text import as_text as as_text
