"""Gates veto a proposed resize or eviction, by returning a `Wait`. They change nothing."""
