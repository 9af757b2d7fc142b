"""Draw previews of scenes and results. This package is imported only when one is asked for."""

from ... import extras

extras.require("rasterio", "`preview`")
extras.require("PIL", "`preview`")
