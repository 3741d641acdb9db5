from .carrying import carried_feed as carried_feed
from .choices import Generated as Generated, Tokens as Tokens, Typed as Typed
from .feed import Feed as Feed
from .generators import GENERATORS as GENERATORS
from .media import Media as Media, Normalisation as Normalisation
from .resolve import (
    InputSource as InputSource,
    resolve_inputs as resolve_inputs,
)
from .revising import Revision as Revision, current_sizes as current_sizes, revised as revised
from .samples import Samples as Samples
