"""What each figure of one prediction shows."""
