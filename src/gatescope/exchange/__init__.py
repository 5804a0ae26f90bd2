"""Models to and from TransformerLens 4, as live bridges and as files."""

from gatescope.exchange.exporting import to_lens
from gatescope.exchange.importing import from_lens
