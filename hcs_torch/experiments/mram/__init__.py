"""M-RAM (Rameseder et al. 2015): from the wells of an arrayed screen to ranked genes."""
