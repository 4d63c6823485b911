"""`endcap evaluate`: hold events out, train on the rest, and score the lists that the engine would serve."""
