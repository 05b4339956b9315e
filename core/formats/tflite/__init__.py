"""TFLite files, run in LiteRT."""
