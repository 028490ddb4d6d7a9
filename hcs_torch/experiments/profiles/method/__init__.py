"""From a table of wells to profiles, activity, neighbours and mechanisms."""
