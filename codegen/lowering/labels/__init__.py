"""What a stage tells the report about itself. None of it affects execution."""
