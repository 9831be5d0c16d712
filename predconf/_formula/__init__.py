"""This package is R's formula language: its syntax, its functions, and the terms it makes."""
