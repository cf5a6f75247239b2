"""What the master can call. The handler "a.b" is the function b of the module a."""
