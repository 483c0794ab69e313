"""Who is speaking: embeddings, diarization, and the enrolled voices."""
