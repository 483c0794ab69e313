"""Who is speaking: speaker models, the enrolled voices, and how a voice is matched against them."""
