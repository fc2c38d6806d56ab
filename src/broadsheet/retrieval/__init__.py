"""From a catalogue to a few hundred candidates."""
