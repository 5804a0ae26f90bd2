"""Many runs: run folders, workers, study files, and the paper's claims."""
