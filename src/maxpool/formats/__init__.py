"""One module or folder for each format. `registry` lists them."""
