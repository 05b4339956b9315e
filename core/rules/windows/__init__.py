"""Rules for convolutions, pools and resizes."""
