"""Running the user's models: in batches, within a budget, on workers, or from a checkpoint."""
