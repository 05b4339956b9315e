"""The compare command: two models, tensor by tensor."""
