"""The bundled model families. Each is an ordinary plugin."""
