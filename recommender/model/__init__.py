"""The classic algorithm, free of I/O and clocks. Amounts are millicores and bytes, times Unix seconds."""
