"""What `fedids run` adds to the pipeline: settings, the loop, checkpoints and metrics."""
