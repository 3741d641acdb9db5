from .bodies import (
    bodies_of as bodies_of,
    has_schema_body as has_schema_body,
    schema_body as schema_body,
)
from .card import Card as Card, Port as Port, model_card as model_card
from .folding import (
    quantisation_pairs as quantisation_pairs,
    readers_of as readers_of,
    shape_arithmetic as shape_arithmetic,
    weight_preparation as weight_preparation,
)
from .graph import (
    AttributeRef as AttributeRef,
    Finding as Finding,
    Graph as Graph,
    Model as Model,
    Node as Node,
    ValueType as ValueType,
    Weight as Weight,
)
from .hub import HubFile as HubFile, is_hub_address as is_hub_address
from .loader import ModelSource as ModelSource, load as load, load_from_hub as load_from_hub
from .program import (
    MAIN as MAIN,
    TOKEN as TOKEN,
    Driver as Driver,
    Program as Program,
    body_prefix as body_prefix,
    parts_of as parts_of,
)
from .schemas import attribute_defaults as attribute_defaults, schema_of as schema_of
from .scopes import (
    Scope as Scope,
    ScopePath as ScopePath,
    scope_of as scope_of,
    scope_tree as scope_tree,
    scoped_name as scoped_name,
)
from .shapes import inferred_types as inferred_types
from .stack_traces import source_lines as source_lines
from .symbols import restated as restated
