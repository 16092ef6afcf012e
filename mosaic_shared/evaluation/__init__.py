"""How well a model predicts: sums that add over sites, and the figures that follow from them."""
