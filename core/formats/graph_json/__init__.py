"""Graph JSON: Shapewright's own text format of layers and edges."""
