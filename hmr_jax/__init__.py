"""The application: training, checkpoints, evaluation and the command line."""
