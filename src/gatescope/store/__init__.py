"""All that is on disk: model files, checkpoints, run folders and results, of any version."""
