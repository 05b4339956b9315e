"""Rules that compute an arithmetic op with other ops."""
