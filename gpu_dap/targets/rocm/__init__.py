"""AMD GPUs, through ROCgdb."""
