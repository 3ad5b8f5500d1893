"""Where cases come from. Each source is one module, and one line in ``registry``."""
