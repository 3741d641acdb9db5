from .float16.converter import Converter as Converter, try_converter as try_converter
from .float16.mixed_precision import (
    MAX_TRIALS as MAX_TRIALS,
    TARGETS as TARGETS,
    Explanation as Explanation,
    MixedPrecisionFinder as MixedPrecisionFinder,
    Rescue as Rescue,
)
from .float16.overflows import Overflow as Overflow
from .float16.ranges import Range as Range
from .float16.report import as_json as as_json
from .float16.writing import Written as Written, write_mixed as write_mixed
from .splicing.api import load_copy as load_copy
from .splicing.repairer import Repairer as Repairer
from .splicing.results import Point as Point, Repair as Repair
