"""The numerical core. Arrays keep rows on the last axis; leading axes are batches."""
