"""From a Stage to the tables that the rules work on."""
