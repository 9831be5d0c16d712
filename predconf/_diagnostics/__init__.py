"""The checks of a fit, and bounds on the confounding that no check can find."""
