"""Finding the guides of a library in sequencing reads."""
