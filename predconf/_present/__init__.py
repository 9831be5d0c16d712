"""Words, tables, plots and reports. They show numbers that were computed below."""
