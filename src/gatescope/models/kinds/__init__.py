"""The kinds of model that gatescope can train and save, a file or a folder for each."""
