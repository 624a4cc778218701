"""Pictures of fits and flows, and a fit as a web page.

All but `notebook_view` need the libraries that `foliax[plots]` installs. Names are
imported on first use, so that a regression's plots do not import flows.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
