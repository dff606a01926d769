"""Polygon soil maps, as the DSMART classifier and its raster job both read them."""
