"""The report on a map: `study` measures, `text` and `figures` describe, and `page` joins them."""
