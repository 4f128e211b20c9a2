"""What `fedids run` adds to the pipeline: following logs, saved state and metrics."""
