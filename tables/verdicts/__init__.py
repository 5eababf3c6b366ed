"""From what the checks find to the records that subscribers get."""
