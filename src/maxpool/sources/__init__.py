"""Arrays that are read a box at a time, and views of them."""
