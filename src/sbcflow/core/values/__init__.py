"""Read and write files of named values, in CmdStan's JSON and in R dump."""
