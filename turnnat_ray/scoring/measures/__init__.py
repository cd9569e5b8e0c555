"""What is measured of a conversation. `catalog` lists the modules, and `kinds` explains them."""
