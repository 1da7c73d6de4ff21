"""The taxi example's side of the tool: seed, recount and demo. No other folder knows of taxis."""
