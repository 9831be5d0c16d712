"""How large and how useful a prediction's effect is."""
