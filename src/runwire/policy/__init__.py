"""What may enter the log, and who may see what of it. No I/O."""
