"""This package measures discrimination, calibration and net benefit, with confidence intervals."""
