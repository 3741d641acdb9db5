from .choices import Generated as Generated, Typed as Typed
from .feed import Feed as Feed
from .generators import GENERATORS as GENERATORS
from .media import Media as Media, Normalisation as Normalisation
from .resolve import (
    InputSource as InputSource,
    open_sizes as open_sizes,
    resolve_inputs as resolve_inputs,
)
from .samples import Samples as Samples, naming as naming
from .shapes import size_key as size_key
