"""This package answers checks, measures and follow-up questions with numbers, and no words."""
