"""The bundled model and its model card."""
