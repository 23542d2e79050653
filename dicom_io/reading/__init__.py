"""From the files of a study to a `Cine`: frames, then loops, then stacks, then pixels."""
