"""Text, HTML, plots and reports. Takes tables and computes no statistic."""
