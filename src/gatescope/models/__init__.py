"""Who answers: the Subject protocol, and its kinds."""

from gatescope.models.kinds.transformer.architecture import Transformer
from gatescope.models.kinds.transformer.model import TransformerModel
from gatescope.models.registry import make_architecture
from gatescope.models.subject import Architecture, Route, Site, Subject, Trace, Traffic, Weights
