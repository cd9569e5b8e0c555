"""Files and buckets, and the formats in them: tables, JSON, text and YAML."""
