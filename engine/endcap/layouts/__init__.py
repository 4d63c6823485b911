"""The layouts of platforms' exports and trackers' events, as data. Nothing here needs the train extra."""
