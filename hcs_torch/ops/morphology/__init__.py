"""Images, and the features of the objects in them."""
