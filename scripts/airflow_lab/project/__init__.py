"""The user's folder: lab.toml, .env, the lab's identity, and `init`."""
