"""This package gives each figure of a fit its labels and caption. It is handed the numbers."""
