"""What a user would write without gclfast. Each is checked to agree with it before timing."""
