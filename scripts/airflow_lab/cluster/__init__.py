"""Docker and Compose: images, containers and their health."""
