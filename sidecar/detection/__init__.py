"""From features to incidents: the model, its verdicts and their grouping."""
