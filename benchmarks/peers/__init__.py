"""MOSAIC beside other federated frameworks, on one study."""
