"""What every method shares: the contracts, trunks, losses and crop geometry."""
