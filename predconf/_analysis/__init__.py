"""Models and results: joins the design to the numerics and names what comes out."""
