"""The built-in backends. They are plugins: reached by entry point, using public names only."""
