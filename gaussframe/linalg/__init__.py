"""Square-root Gaussian algebra on bare arrays. Nothing here knows a name."""
