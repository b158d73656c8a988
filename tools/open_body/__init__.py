"""The steps that turn Anny into the open body."""
