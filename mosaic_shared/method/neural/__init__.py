"""Neural encoders. `encoder` and `objective` need no torch; the other modules import it."""
