"""The checks of a fit's assumptions."""
