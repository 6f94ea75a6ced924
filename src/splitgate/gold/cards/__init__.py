"""Private: process cards, from files, from answers and from BPMN."""
