"""`feed --listen`: InfluxDB's write API, and posts of JSON."""
