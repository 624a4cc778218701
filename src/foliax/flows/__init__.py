"""Normalizing flows whose layers can change dimension, built on FlowJAX."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
