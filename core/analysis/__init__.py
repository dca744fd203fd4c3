"""Read models and aggregations over a run."""
