"""The process that runs Salt's own Python for Strait's master. The Go package pyworker starts it."""
