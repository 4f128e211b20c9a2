"""The model file, running it, and the store of installed models."""
