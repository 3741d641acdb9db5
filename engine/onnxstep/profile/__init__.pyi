from .costs import flops as flops
from .exports import chrome_trace as chrome_trace, csv_table as csv_table
from .fusions import attach as attach
from .records import (
    NodeProfile as NodeProfile,
    RuntimeKernel as RuntimeKernel,
    RuntimeProfile as RuntimeProfile,
)
from .report import Report as Report, as_json as as_json
from .runtime import (
    PROFILERS as PROFILERS,
    check_installed as check_installed,
    profile_runtime as profile_runtime,
)
from .runtime_file import read_profile as read_profile
from .timeline import Span as Span, spans_of as spans_of
from .timing import DEFAULT_RUNS as DEFAULT_RUNS, profile as profile
from .totals import Group as Group
