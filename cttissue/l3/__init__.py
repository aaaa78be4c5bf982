"""Finding a vertebral level, and measuring muscle and fat there."""
