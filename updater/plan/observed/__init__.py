"""What pods show of earlier actions: resizes, OOM kills and replacements."""
