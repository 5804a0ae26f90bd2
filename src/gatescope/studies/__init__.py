"""Many runs: study files, the runner that trains and analyses them, and their saved results."""
