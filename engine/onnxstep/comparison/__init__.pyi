from .api import compare as compare, compare_samples as compare_samples
from .call_results import CallsResult as CallsResult
from .dispatch import UNCACHED as UNCACHED, Other as Other, with_saved_inputs as with_saved_inputs
from .dumps.recognising import holdings_of as holdings_of
from .files import is_dump as is_dump
from .options import Options as Options
from .reproducers.cases import NEEDS_OWN_TYPES as NEEDS_OWN_TYPES, extract as extract
from .reproducers.folder import check_folder as check_folder
from .reruns import RunSource as RunSource
from .results import (
    Comparison as Comparison,
    Culprit as Culprit,
    RegionResult as RegionResult,
    TensorResult as TensorResult,
    addresses_of as addresses_of,
    mask_of as mask_of,
    providers_of as providers_of,
    run_of as run_of,
    worst_of as worst_of,
)
from .source import Difference as Difference, Source as Source
from .sweep_results import Sweep as Sweep
from .sweeps.brief import Brief as Brief, brief_for as brief_for
from .sweeps.running import sweep as sweep
from .variations.kinds import UNBATCHED as UNBATCHED, UNPADDED as UNPADDED, varied as varied
from .wording import explanation as explanation
