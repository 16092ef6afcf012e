"""Methods to compare with, adapted to vector modalities. No study needs this package."""
