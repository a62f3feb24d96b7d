"""What a job runs first, straight from the archive. It can use the standard library alone."""
