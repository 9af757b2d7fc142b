"""Pictures of scenes and results. It is imported only when one is asked for."""

from ... import extras

extras.require("rasterio", "`preview`")
extras.require("PIL", "`preview`")
