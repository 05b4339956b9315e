"""OpenVINO IR: an XML file with its weights beside it."""
