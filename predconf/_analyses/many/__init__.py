"""This package draws the conclusions of many predictions from one corrected confound model."""
