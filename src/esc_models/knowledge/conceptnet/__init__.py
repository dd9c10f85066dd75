"""ConceptNet: from its dump to the neighbours of what a dialogue mentions."""
