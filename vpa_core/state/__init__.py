"""What the components store on VPAs and pods for each other. No I/O.

These are stored formats: a field may be added, but never removed or given another meaning.
"""
