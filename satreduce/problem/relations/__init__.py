"""Indiscernibility relations on rows. `base` defines their interface, and `registry` selects one by the options."""
