"""From a queued image to its result: models, batches and threads."""
