"""The account of the floor: every moment at which it is open or contested, and how that went."""
