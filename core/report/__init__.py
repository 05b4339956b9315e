"""The report's fields, and how the terminal and the page word them."""
