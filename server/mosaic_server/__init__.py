"""The coordinator: it asks for totals and fits the model from them."""
