"""What protects patients: signatures, masks and disclosure limits."""
