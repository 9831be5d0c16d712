"""Checks, measures and follow-up questions. They give numbers, and no words."""
