"""Numbers that files use for "no value", often without saying so."""

USUAL_CODE = -9999
NODATA_CODES = (USUAL_CODE, -9999.9, -999, -999.9, -32767, -32768, -99999, -999999)
# These can be true values, so it takes the context to judge them.
SHORT_CODES = (-99, -99.9)
HIGH_CODES = (32767, 65535)
