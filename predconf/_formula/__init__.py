"""R's formula language: its syntax, its functions, and the terms that it makes."""
