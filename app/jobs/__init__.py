"""Jobs: their record, their store, and the processes that run them."""
