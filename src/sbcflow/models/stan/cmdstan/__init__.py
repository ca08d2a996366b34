"""Build Stan programs with CmdStan and run them. Only this package knows its command line."""
