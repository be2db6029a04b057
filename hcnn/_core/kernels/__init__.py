"""One kernel source, compiled once for each instruction set."""
