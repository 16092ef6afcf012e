"""What the coordinator may ask, what a site replies, and how both travel."""
