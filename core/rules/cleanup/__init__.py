"""Rules that remove dead, repeated or idle nodes."""
