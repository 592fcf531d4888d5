"""From a result's rows to a picture. Only `drawing`, `ticks` and `fonts` import matplotlib."""
