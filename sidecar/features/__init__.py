"""From flows to the model's two inputs."""
