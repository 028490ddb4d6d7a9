"""What ``phenotypes`` and ``profiles`` share: the wells that cells lie in, their treatments, and plate position."""
