"""Drawing functions. Each takes numbers and axes, and knows nothing of models."""
